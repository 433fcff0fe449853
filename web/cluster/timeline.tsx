import type { VNode } from "preact";
import type { Account, AccountNode } from "../../shared/model/api/views.ts";
import { formatMoment, formatSpan, useNow } from "../live/time.ts";
import { OrderButton } from "../orders/order-button.tsx";
import { retry, skip } from "../orders/orders.ts";
import { percent } from "../parts/numbers.ts";
import { Badge } from "../parts/phase.tsx";
import { Condition, Warnings } from "../parts/why.tsx";
import { leadingTask, type Span, spansOf, WORKING_PHASES } from "./spans.ts";

interface Props {
  account: Account;
  cluster: string;
}

function Track({ spans, from, to }: { spans: Span[]; from: number; to: number }): VNode {
  return (
    <div class="track">
      {spans.map((span) => {
        const failed = span.phase === "Failed";
        const text = `${span.phase} at ${formatMoment(span.from, true)}${failed ? "" : ` for ${formatSpan(span.to - span.from)}`}, Plan ${span.plan}`;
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

function Details({ task, account, cluster }: Props & { task: AccountNode }): VNode | null {
  const { name: node, phase, reason, message, logs = [], warnings = [], snapshot } = task;
  const telling = reason !== undefined && reason !== "Queued" && message !== account.message;
  const held = phase === "Failed" || (account.phase === "Blocked" && (telling || WORKING_PHASES.includes(phase)));
  if (!telling && !held && logs.length + warnings.length === 0 && !snapshot) return null;
  return (
    <div class="details">
      {telling && <Condition reason={reason} message={message} />}
      <Warnings warnings={warnings} />
      {snapshot && (
        <p class="quiet">
          Snapshot: <code>{snapshot}</code>
        </p>
      )}
      {logs.length > 0 && (
        <figure>
          <figcaption class="quiet">The failed pod's last lines</figcaption>
          <pre>{logs.join("\n")}</pre>
        </figure>
      )}
      {held && (
        <div class="buttons">
          {phase === "Failed" && <OrderButton order={retry(account, { cluster, node })} />}
          <OrderButton order={skip(account, { cluster, node })} />
        </div>
      )}
    </div>
  );
}

export function Timeline({ account, cluster }: Props): VNode {
  const now = useNow();
  const rows = [...Map.groupBy(account.nodes, ({ name }) => name)].map(([name, tasks]) => ({
    name,
    tasks,
    spans: tasks.flatMap((task) => spansOf(task, now)),
  }));
  const spans = rows.flatMap((row) => row.spans);
  const [from, to] = [Math.min(...spans.map((span) => span.from)), Math.max(...spans.map((span) => span.to))];
  return (
    <div class="timeline">
      <div class="spread">
        <h3>Nodes</h3>
        <ul class="tally" aria-label="Key">
          {WORKING_PHASES.map((phase) => (
            <li key={phase}>
              <span class={`span ${phase}`} aria-hidden="true" /> {phase}
            </li>
          ))}
        </ul>
      </div>
      <ul>
        {rows.map(({ name, tasks, spans }) => {
          const task = leadingTask(tasks);
          return (
            task && (
              <li key={name} class="node">
                <div>
                  <strong>{name}</strong> <Badge phase={task.phase} />
                  <div class="quiet">
                    {tasks[0]?.from} → {tasks.at(-1)?.to}
                  </div>
                </div>
                <Track spans={spans} from={from} to={to} />
                <Details
                  task={{ ...task, snapshot: tasks.find((each) => each.snapshot)?.snapshot }}
                  account={account}
                  cluster={cluster}
                />
              </li>
            )
          );
        })}
      </ul>
      {spans.length > 0 && (
        <p class="axis quiet">
          <span>{formatMoment(from, true)}</span> <span>{formatSpan(to - from)}</span>{" "}
          <span>{formatMoment(to, true)}</span>
        </p>
      )}
      {account.truncated && (
        <p class="quiet">
          Only the first are shown. For all: <code>fleetroll get nodes --cluster {cluster}</code>
        </p>
      )}
    </div>
  );
}
