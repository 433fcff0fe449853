import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import type { Status } from "../../shared/model/api/views.ts";
import { hasEnded, hasStopped } from "../../shared/model/phases.ts";
import { usePoll } from "../live/poll.ts";
import { OrderButton } from "../orders/order-button.tsx";
import { abort, pause, resume, retry } from "../orders/orders.ts";
import { Absent } from "../parts/absent.tsx";
import { counted, grouped } from "../parts/numbers.ts";
import { Badge, ProgressBar, Tally, totalOf } from "../parts/phase.tsx";
import { Moment, Relative } from "../parts/times.tsx";
import { useTitle } from "../parts/title.ts";
import { Condition, Warnings } from "../parts/why.tsx";
import { callsIn, causesOf } from "./causes.ts";
import { HeldUp, NeedsYou } from "./needs-you.tsx";
import { rolloutReader } from "./read-rollout.ts";
import { Stages } from "./stages.tsx";

function Heading({ status, paused, failed }: { status: Status; paused: boolean; failed: string[] }): VNode {
  const { upgrade, rollout, phase, reason, targets } = status;
  const stopped = (rollout !== undefined && hasStopped(phase)) || reason === "Aborted";
  return (
    <div class="heading">
      <div>
        <h1>
          {upgrade} <Badge phase={phase} />
        </h1>
        <p class="quiet">
          {rollout ? `Rollout ${rollout}` : "Waiting for its next rollout"}
          {targets.map(({ plan, version, stops }) => (
            <span key={plan} class="chip" title={stops?.length ? `By way of ${stops.join(", ")}` : undefined}>
              {plan} <strong>{version}</strong>
            </span>
          ))}
        </p>
      </div>
      <div class="buttons">
        {stopped && <OrderButton order={retry(status, { clusters: failed })} />}
        {paused ? <OrderButton order={resume(status)} primary /> : <OrderButton order={pause(status)} />}
        {rollout && !hasEnded(phase) && <OrderButton order={abort(status)} />}
      </div>
    </div>
  );
}

function End({ status: { phase, counts, estimatedEndAt, since } }: { status: Status }): VNode {
  if (hasEnded(phase))
    return (
      <p>
        {phase} {since && <Relative at={since} />}
      </p>
    );
  if (!estimatedEndAt)
    return (
      <p class="quiet">
        {phase === "Running" && (counts.Running || !counts.Blocked)
          ? "No estimate until a cluster is upgraded"
          : "No estimate while it waits"}
      </p>
    );
  return (
    <p>
      Ends about{" "}
      <strong>
        <Moment at={estimatedEndAt} />
      </strong>{" "}
      <span class="quiet">
        (<Relative at={estimatedEndAt} />
        ), if nothing holds it up
      </span>
    </p>
  );
}

function Progress({ status }: { status: Status }): VNode {
  const { counts } = status;
  return (
    <section class="card progress" aria-label="Progress">
      <div class="spread">
        <p>
          <strong class="figure">{grouped(counts.Succeeded ?? 0)}</strong> of {counted(totalOf(counts), "cluster")}{" "}
          upgraded
        </p>
        <End status={status} />
      </div>
      <ProgressBar counts={counts} />
      <Tally counts={counts} />
      <Condition reason={status.reason} message={status.message} />
      <Warnings warnings={status.warnings} />
    </section>
  );
}

/** `paused` also tells of a pause that outlasts the rollout. */
export function RolloutView({ upgrade, paused }: { upgrade: string; paused?: boolean }): VNode {
  const { data, problem } = usePoll(useMemo(() => rolloutReader(upgrade), [upgrade]));
  const causes = useMemo(() => data && causesOf(data), [data]);
  const calls = causes ? callsIn(causes) : 0;
  useTitle(`${calls > 0 ? `(${calls}) ` : ""}${upgrade}`);
  if (!data || !causes) return <Absent problem={problem} />;
  const { status } = data;
  return (
    <>
      <Heading
        status={status}
        failed={causes.failures.flatMap(({ clusters }) => clusters)}
        paused={status.phase === "Paused" || (hasEnded(status.phase) && paused === true)}
      />
      <NeedsYou rollout={data} causes={causes} />
      <Progress status={status} />
      <Stages rollout={data} />
      <HeldUp causes={causes.waits} />
    </>
  );
}
