import type { FinalState, Violation } from "./contract.ts";

/** At rest, the pager shows each failed cluster once, and no other. An abort may have answered some of them. */
export async function wrongAlerts({ api, alerts }: FinalState): Promise<Violation[]> {
  const [allowed, needed] = [[], []];
  for (const { metadata, spec } of (await api.listUpgrades({})).items) {
    if (!spec.notify?.some(({ alertmanager }) => alertmanager)) continue;
    const { upgrade, phase, rollout, clusters } = await api.status({ upgrade: metadata.name });
    // While it waits for another target, its status shows no cluster of the rollout before.
    if (rollout === undefined) allowed.push(...alerts.filter((labels) => labels.upgrade === upgrade).map(describe));
    // Clusters with nothing to upgrade show as Failed when they are all there is. That is one trouble, the rollout's.
    const whole = alerts.find((labels) => labels.alertname === "FleetrollRolloutFailed" && labels.upgrade === upgrade);
    const failed = clusters.filter((each) => each.phase === "Failed" && each.reason !== whole?.reason);
    const named = failed.map(({ name, reason }) => describe({ upgrade, cluster: name, reason }));
    (phase === "Aborted" ? allowed : needed).push(...named);
    // A failure in an earlier rollout stands until this one has found that the cluster can go on.
    const undecided = clusters.filter((each) => each.phase === "Pending" || each.phase === "Blocked");
    const stands = (labels) => labels.upgrade === upgrade && undecided.some(({ name }) => name === labels.cluster);
    if (rollout !== `${upgrade}-1`) allowed.push(...alerts.filter(stands).map(describe));
  }
  const paged = alerts.filter(({ alertname }) => alertname === "FleetrollClusterFailed").map(describe);
  return [
    ...needed.filter((each) => !paged.includes(each)).map((each) => `No alert fires for the failure of ${each}.`),
    ...paged
      .filter((each) => ![...allowed, ...needed].includes(each))
      .map((each) => `An alert still fires for ${each}.`),
  ].map((message) => ({ promise: "NeverSilent", message }));
}

function describe({ upgrade, cluster, reason }: Record<string, string>): string {
  return `${cluster} under ${upgrade} (${reason})`;
}
