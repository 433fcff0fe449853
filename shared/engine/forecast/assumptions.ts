import { groupBy } from "../../data/collections.ts";
import { NOT_IMPORTED } from "../../model/records/cluster-rollout.ts";
import { count, listOf } from "../../text/wording.ts";
import { MINUTE } from "../../time/clock.ts";
import { formatDuration } from "../../time/duration.ts";
import { formatTime } from "../../time/format-time.ts";
import { displayChannel } from "../conditions/target.ts";
import type { ForecastCluster } from "./clusters.ts";
import { DEFAULT_NODE_MS, measuredWhole, type Sample } from "./node-times.ts";
import type { Outcome, Scenario } from "./play.ts";

// What a forecast takes for granted, in words.

export function describeNodeTime(samples: Sample[], givenMs: number | undefined): string {
  const each = "for each Plan or version that it gets";
  if (givenMs !== undefined) return `A node takes ${formatDuration(givenMs)} ${each}, as given.`;
  const measured = measuredWhole(samples);
  if (!measured)
    return `A node takes ${formatDuration(DEFAULT_NODE_MS)} ${each}. That is a guess, since none has been measured yet.`;
  const when = measured.samples.some(({ current }) => current) ? "in this rollout" : "in earlier rollouts";
  const source = `${count(measured.samples.length, "measurement")} ${when}`;
  return `Nodes take as long as those of their kind have: ${formatDuration(measured.ms)} on average, from ${source}.`;
}

/** `text` is about one cluster, and `plural` about several. */
function about(clusters: ForecastCluster[], text: string, plural: string): string[] {
  const names = listOf(clusters.map(({ name }) => name).sort());
  if (clusters.length === 0) return [];
  return [clusters.length === 1 ? `Cluster ${names} ${text}.` : `${clusters.length} clusters (${names}) ${plural}.`];
}

function ofClusters({ now, clusters, pace }: Scenario, { held, end }: Outcome): string[] {
  const going = clusters.filter(({ state }) => state === "ready");
  const troubled = going.filter(({ obstacle }) => obstacle);
  const inState = (state: ForecastCluster["state"]): ForecastCluster[] =>
    end === undefined ? [] : clusters.filter((cluster) => cluster.state === state);
  const lastHoldEnd = formatTime(held.reduce((last, { heldUntil = 0 }) => Math.max(last, heldUntil), 0));
  const overdue = going.filter(({ waves }) =>
    waves.some(({ wave }) => wave.startedAt?.some((at) => now - at > 2 * pace.nodeTime(wave).ms + MINUTE)),
  );
  const unknown = going.filter(({ guess }) => guess === "nodes");
  return [
    ...[...groupBy(troubled, ({ obstacle }) => obstacle?.reason ?? "an obstacle")].flatMap(([reason, alike]) =>
      about(alike, `recovers from ${reason} in time for its turn`, `recover from ${reason} in time for their turn`),
    ),
    ...about(overdue, "has a node that is overdue, and ends it now", "have a node that is overdue, and end it now"),
    ...about(
      clusters.filter(({ stage }) => stage === NOT_IMPORTED),
      "is not imported, and does not count",
      "are not imported, and do not count",
    ),
    ...about(
      inState("unreachable"),
      "stays unreachable, within maxUnreachable",
      "stay unreachable, within maxUnreachable",
    ),
    ...about(inState("failed"), "stays failed, within maxFailures", "stay failed, within maxFailures"),
    ...about(
      end === undefined ? [] : held,
      `is held until ${lastHoldEnd}, and catches up after the end`,
      `are held, the last until ${lastHoldEnd}, and catch up after the end`,
    ),
    ...about(
      unknown,
      "cannot be planned from what is stored, so its nodes count one after another, or as one if it was never read",
      "cannot be planned from what is stored, so their nodes count one after another, or as one if they were never read",
    ),
    ...(going.some(({ guess }) => guess === "stops") ? ["Older clusters stop once at each minor on the way."] : []),
  ];
}

export function listAssumptions(scenario: Scenario, outcome: Outcome): string[] {
  const { upgrade, rollout, approvalMs } = scenario;
  const approved = [...outcome.times].flatMap(([name, { approvalAt }]) => (approvalAt === undefined ? [] : name));
  const approval =
    approvalMs > 0 ? `${formatDuration(approvalMs)} after it is first needed` : "as soon as it is needed";
  return [
    "No node fails, every check passes, no drain is held up, and no other Upgrade takes a cluster.",
    ...(upgrade.resource.spec.hooks?.length ? ["Hooks take no time."] : []),
    ...(approved.length > 0 ? [`The approval of ${listOf(approved, 10)} is given ${approval}.`] : []),
    ...new Set(
      rollout.plans.flatMap(({ channel, version }) =>
        channel === undefined
          ? []
          : `Channel ${displayChannel(channel)} brings no release after ${version}. Only its stored answer counts.`,
      ),
    ),
    ...ofClusters(scenario, outcome),
  ];
}
