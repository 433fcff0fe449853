import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { messageOf } from "../../shared/errors.ts";
import type { Receipt } from "../../shared/model/api/replies.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { CallError } from "../api/call.ts";
import { refreshAll } from "../live/poll.ts";
import { useShared } from "../live/shared-value.ts";
import { Warnings } from "../parts/why.tsx";
import { useCaller } from "../shell/caller.ts";
import { unconfirmed } from "./order-button.tsx";
import type { Order } from "./orders.ts";

const RECEIPT_MS = 10 * SECOND;

function problemOf(error: unknown): string {
  const unknown = error instanceof CallError && (error.status ?? 500) >= 500;
  return `${messageOf(error)}${unknown ? " The order may have arrived all the same." : ""}`;
}

function Confirmation({ order, onDone }: { order: Order; onDone(receipt: Receipt): void }): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const [reason, setReason] = useState("");
  const [state, setState] = useState<{ sending?: boolean; problem?: string }>({});
  useLayoutEffect(() => dialog.current?.showModal(), []);

  async function submit(event: Event): Promise<void> {
    event.preventDefault();
    setState({ sending: true });
    try {
      onDone(await order.send(reason.trim() || undefined));
      dialog.current?.close();
    } catch (error) {
      setState({ problem: problemOf(error) });
      // Somebody who closed it meanwhile must still learn of that.
      if (!dialog.current?.open) onDone({ message: `${order.verb} has failed.`, warnings: [problemOf(error)] });
    }
    refreshAll();
  }

  return (
    <dialog
      ref={dialog}
      aria-labelledby="question"
      aria-describedby="effect"
      onClose={() => unconfirmed.set(undefined)}
    >
      <form onSubmit={submit}>
        <h2 id="question">
          {order.verb} {order.subject}?
        </h2>
        <p id="effect">{order.effect}</p>
        <label>
          Reason (optional)
          <input maxLength={1000} value={reason} onInput={(event) => setReason(event.currentTarget.value)} />
        </label>
        <p class="quiet">It goes into the audit trail, under the name {useCaller().name}.</p>
        {state.problem && (
          <p class="notice Failed" role="alert">
            {state.problem}
          </p>
        )}
        <div class="buttons">
          <button type="button" onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button type="submit" class={order.grave ? "grave" : "primary"} disabled={state.sending}>
            {order.verb}
          </button>
        </div>
      </form>
    </dialog>
  );
}

/** Asks before an order is sent, and says what came of it. */
export function OrderDesk(): VNode {
  const order = useShared(unconfirmed);
  const [receipt, setReceipt] = useState<Receipt>();
  useEffect(() => () => unconfirmed.set(undefined), []);
  useEffect(() => {
    if (!receipt || receipt.warnings.length > 0) return undefined;
    const timer = setTimeout(() => setReceipt(undefined), RECEIPT_MS);
    return () => clearTimeout(timer);
  }, [receipt]);
  return (
    <>
      {order && <Confirmation order={order} onDone={setReceipt} />}
      <div class="receipt" role="status">
        {receipt && (
          <div class="card">
            <p>{receipt.message}</p>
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
