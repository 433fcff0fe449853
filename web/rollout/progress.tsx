import type { VNode } from "preact";
import type { Status } from "../../shared/model/api/views.ts";
import { hasEnded } from "../../shared/model/phases.ts";
import { listOf } from "../../shared/text/wording.ts";
import { Relative, Upcoming } from "../live/time.tsx";
import { Message } from "../parts/message.tsx";
import { Condition, formatCount, formatNumber, PhaseLegend, ProgressBar, totalOf, Warnings } from "../parts/status.tsx";
import type { PolledForecast } from "./forecast.tsx";

interface Props {
  status: Status;
  forecast: PolledForecast;
}

function End({ status, forecast: { data, problem, ask } }: Props): VNode {
  const { phase, since, reason, estimatedEndAt, stages } = status;
  if (hasEnded(phase))
    return (
      <p>
        {phase} {since && <Relative at={since} />}
      </p>
    );
  if (data && !data.end)
    return (
      <p class="quiet">
        No end can be forecast: <code>{data.reason}</code> {data.reason !== reason && <Message text={data.message} />}
      </p>
    );
  const end = data?.end ?? estimatedEndAt;
  if (!end && ask) return <p class="quiet">No end is known. The forecast below can say why.</p>;
  if (!end) return <p class="quiet">{problem ? `No forecast: ${problem}` : "Working out when it ends…"}</p>;
  // The forecast allows no time for an approval, so an end behind one is only a lower bound.
  const unapproved = stages.filter((stage) => stage.approval && !stage.approvedBy && stage.phase !== "Succeeded");
  return (
    <p>
      {unapproved.length > 0 ? "Ends no sooner than" : "Ends about"} <Upcoming at={end} />{" "}
      {unapproved.length > 0 && (
        <span class="chip">Still to approve: {listOf(unapproved.map(({ name }) => name))}</span>
      )}
    </p>
  );
}

function Count({ status: { counts, rollout, rollback } }: Pick<Props, "status">): VNode {
  if (totalOf(counts) === 0) return <h2>{rollout ? "No cluster takes part" : "Not started"}</h2>;
  return (
    <p>
      <strong class="figure">{formatNumber(counts.Succeeded ?? 0)}</strong> of {formatCount(totalOf(counts), "cluster")}{" "}
      {rollback ? "rolled back" : "upgraded"}
    </p>
  );
}

export function Progress({ status, forecast }: Props): VNode {
  return (
    <section class="card progress" aria-label="Progress">
      <div class="spread">
        <Count status={status} />
        <End status={status} forecast={forecast} />
      </div>
      <ProgressBar counts={status.counts} />
      <PhaseLegend counts={status.counts} />
      {status.waiting?.until && (
        <p>
          Waits until <Upcoming at={status.waiting.until} />
        </p>
      )}
      <Condition reason={status.reason} message={status.message} />
      <Warnings warnings={[...status.warnings, ...(forecast.data?.warnings ?? [])]} />
    </section>
  );
}
