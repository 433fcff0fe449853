import { createContext, type VNode } from "preact";
import { useContext, useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { messageOf } from "../../shared/errors.ts";
import type { AvailableCommand, Receipt } from "../../shared/model/api/replies.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { CallError, useCaller, useMayCall } from "../api.ts";
import { refreshAll } from "../live/poll.tsx";
import { SharedValue, useShared } from "../live/shared-value.ts";
import { Message } from "../parts/message.tsx";
import { Warnings } from "../parts/status.tsx";
import type { Command } from "./commands.ts";

/** Outside the button's state, so that a poll cannot change or remove the command while the user confirms it. */
const commandToConfirm = new SharedValue<Command | undefined>(undefined);

// The question was about the page that is gone.
addEventListener("hashchange", () => commandToConfirm.set(undefined));

/** The server's answer to what can be done to whatever is shown inside. */
export const AvailableCommands = createContext<AvailableCommand[]>([]);

const ACTION_FIELDS = ["operation", "upgrade", "stage", "cluster", "node", "failedWith"] as const;

/** Nothing, unless the command would work for this user now. */
export function CommandButton({ command, primary }: { command: Command; primary?: boolean }): VNode | null {
  const { action } = command;
  const listed = useContext(AvailableCommands).some((each) => ACTION_FIELDS.every((key) => each[key] === action[key]));
  if (!useMayCall(action.operation) || !listed) return null;
  return (
    <button
      type="button"
      class={primary ? "primary" : undefined}
      aria-label={`${command.verb} ${command.subject}`}
      onClick={() => commandToConfirm.set(command)}
    >
      {command.verb}
    </button>
  );
}

const RECEIPT_MS = 10 * SECOND;

function describeFailure(error: unknown): string {
  const outcomeUnknown = error instanceof CallError && (error.status ?? 500) >= 500;
  return `${messageOf(error)}${outcomeUnknown ? " The command may have arrived all the same." : ""}`;
}

function Confirmation({ command, onDone }: { command: Command; onDone(receipt: Receipt): void }): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const [reason, setReason] = useState("");
  const [day, setDay] = useState("");
  const [state, setState] = useState<{ sending?: boolean; problem?: string }>({});
  useLayoutEffect(() => dialog.current?.showModal(), []);

  async function submit(event: Event): Promise<void> {
    event.preventDefault();
    setState({ sending: true });
    try {
      onDone(await command.send(reason.trim() || undefined, day));
      dialog.current?.close();
    } catch (error) {
      setState({ problem: describeFailure(error) });
      // A user who has closed the dialog must still see the failure.
      if (!dialog.current?.open) onDone({ message: `${command.verb} has failed.`, warnings: [describeFailure(error)] });
    }
    refreshAll();
  }

  return (
    <dialog
      ref={dialog}
      aria-labelledby="question"
      aria-describedby="effect"
      onClose={() => commandToConfirm.set(undefined)}
    >
      <form onSubmit={submit}>
        <h2 id="question">
          {command.verb} {command.subject}?
        </h2>
        <p id="effect">{command.effect}</p>
        {command.asksForDay && (
          <label>
            {command.asksForDay}
            <input type="date" required value={day} onInput={(event) => setDay(event.currentTarget.value)} />
          </label>
        )}
        <label>
          Reason (optional)
          <input maxLength={1000} value={reason} onInput={(event) => setReason(event.currentTarget.value)} />
        </label>
        <p class="quiet">It goes into the audit trail, under the name {useCaller().name}.</p>
        {state.problem && (
          <p class="notice Failed" role="alert">
            <Message text={state.problem} />
          </p>
        )}
        <div class="buttons">
          <button type="button" onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button type="submit" class={command.dangerous ? "danger" : "primary"} disabled={state.sending}>
            {command.verb}
          </button>
        </div>
      </form>
    </dialog>
  );
}

/** Asks for confirmation before a command is sent, and then shows its result. */
export function CommandDialog(): VNode {
  const command = useShared(commandToConfirm);
  const [receipt, setReceipt] = useState<Receipt>();
  useEffect(() => () => commandToConfirm.set(undefined), []);
  useEffect(() => {
    if (!receipt || receipt.warnings.length > 0) return undefined;
    const timer = setTimeout(() => setReceipt(undefined), RECEIPT_MS);
    return () => clearTimeout(timer);
  }, [receipt]);
  return (
    <>
      {command && <Confirmation command={command} onDone={setReceipt} />}
      <div class="receipt" role="status">
        {receipt && (
          <div class="card">
            <p>
              <Message text={receipt.message} />
            </p>
            <Warnings warnings={receipt.warnings} />
            <button type="button" onClick={() => setReceipt(undefined)}>
              Dismiss
            </button>
          </div>
        )}
      </div>
    </>
  );
}
