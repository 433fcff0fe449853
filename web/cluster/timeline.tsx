import type { VNode } from "preact";
import type { Account, AccountNode } from "../../shared/model/api/views.ts";
import { formatOsResult } from "../../shared/model/os-result.ts";
import type { NodePhase } from "../../shared/model/phases.ts";
import { retry, skip } from "../commands/commands.ts";
import { CommandButton } from "../commands/confirmation.tsx";
import { formatElapsed, formatMoment, useNow } from "../live/time.tsx";
import { Message } from "../parts/message.tsx";
import { Badge, Condition, percent, Warnings } from "../parts/status.tsx";

const ACTIVE_PHASES: NodePhase[] = ["Preparing", "Draining", "Upgrading", "Verifying"];

/** The time that a node spent in one phase. A failure has no length. */
interface Span {
  phase: NodePhase;
  plan: string;
  from: number;
  to: number;
}

function spansOf({ plan, timeline = [] }: AccountNode, now: number): Span[] {
  return timeline.flatMap(({ phase, at }, index) => {
    const [from, next] = [Date.parse(at), timeline[index + 1]];
    if (phase === "Failed") return { phase, plan, from, to: from };
    return ACTIVE_PHASES.includes(phase)
      ? { phase, plan, from, to: next ? Date.parse(next.at) : Math.max(from, now) }
      : [];
  });
}

/** A node has a task for each Plan. This is the one that its row shows, with the snapshot of any of them. */
function mainTask(tasks: AccountNode[]): AccountNode | undefined {
  const priority: NodePhase[] = ["Failed", ...ACTIVE_PHASES, "Pending"];
  const main = priority.flatMap((phase) => tasks.filter((task) => task.phase === phase))[0] ?? tasks.at(-1);
  return main && { ...main, snapshot: tasks.find((task) => task.snapshot)?.snapshot };
}

interface Props {
  account: Account;
  cluster: string;
}

function Track({ spans, from, to }: { spans: Span[]; from: number; to: number }): VNode {
  return (
    <div class="track">
      {spans.map((span) => {
        const failed = span.phase === "Failed";
        const text = `${span.phase} at ${formatMoment(span.from, "always")}${failed ? "" : ` for ${formatElapsed(span.to - span.from)}`}, Plan ${span.plan}`;
        const style = {
          left: percent(span.from - from, to - from),
          width: failed ? undefined : percent(span.to - span.from, to - from),
        };
        return (
          <span
            key={`${span.plan} ${span.phase} ${span.from}`}
            class={failed ? "cell Failed" : `span ${span.phase}`}
            style={style}
            role="img"
            aria-label={text}
            title={text}
          />
        );
      })}
    </div>
  );
}

function Details({ task, account, cluster }: Props & { task: AccountNode }): VNode {
  const { name: node, phase, reason, message, logs = [], warnings = [], snapshot } = task;
  const hasOwnReason = reason !== undefined && reason !== "Queued" && message !== account.message;
  const stuck = phase === "Failed" || (account.phase === "Blocked" && (hasOwnReason || ACTIVE_PHASES.includes(phase)));
  return (
    <div class="details">
      {hasOwnReason && <Condition reason={reason} message={message} />}
      <Warnings warnings={warnings} />
      {snapshot && (
        <p class="quiet">
          Snapshot: <code>{snapshot}</code>
        </p>
      )}
      {logs.length > 0 && (
        <figure>
          <figcaption class="quiet">The {reason === "Reverted" ? "service's" : "failed pod's"} last lines</figcaption>
          <pre>{logs.join("\n")}</pre>
        </figure>
      )}
      <div class="buttons">
        <CommandButton command={retry(account, { cluster, node })} />
        {stuck && <CommandButton command={skip(account, { cluster, node })} />}
      </div>
    </div>
  );
}

export function Timeline({ account, cluster }: Props): VNode {
  const now = useNow();
  const rows = [...Map.groupBy(account.nodes, ({ name }) => name)].flatMap(([name, tasks]) => {
    const task = mainTask(tasks);
    return task ? { name, tasks, task, spans: tasks.flatMap((each) => spansOf(each, now)) } : [];
  });
  const spans = rows.flatMap((row) => row.spans);
  const [from, to] = [Math.min(...spans.map((span) => span.from)), Math.max(...spans.map((span) => span.to))];
  return (
    <div class="timeline">
      <div class="spread">
        <h3>Progress</h3>
        <ul class="legend" aria-label="Key">
          {ACTIVE_PHASES.map((phase) => (
            <li key={phase}>
              <span class={`span ${phase}`} aria-hidden="true" /> {phase}
            </li>
          ))}
        </ul>
      </div>
      <ul>
        {rows.map(({ name, tasks, task, spans }) => (
          <li key={name} class="row">
            <div>
              <strong>{name}</strong> <Badge phase={task.phase} />
              <div class="quiet">{task.os ? formatOsResult(task.os) : `${tasks[0]?.from} → ${tasks.at(-1)?.to}`}</div>
            </div>
            <Track spans={spans} from={from} to={to} />
            <Details task={task} account={account} cluster={cluster} />
          </li>
        ))}
      </ul>
      {spans.length > 0 && (
        <p class="axis quiet">
          <span>{formatMoment(from, "always")}</span> <span>{formatElapsed(to - from)}</span>{" "}
          <span>{formatMoment(to, "always")}</span>
        </p>
      )}
      {account.truncated && (
        <p class="quiet">
          <Message text={`Only the first are shown. For all: fleetroll get nodes --cluster ${cluster}`} />
        </p>
      )}
    </div>
  );
}
