import type { PodView } from "../../model/observations.ts";
import { hasFinished, sharedLabelOf, workloadName, workloadOf } from "../../model/workload.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import { movesByRestart, readWorkloads } from "../health/workloads.ts";
import { hasSomewhereToGo } from "../scheduling.ts";
import type { Eviction } from "./budgets.ts";
import type { Prospect } from "./finding.ts";

const PATCH_DEPLOYMENTS = { verb: "patch", group: "apps", resource: "deployments" };

/** The pods that `restartSingletons` moves, so that no eviction and no budget concerns them. `replicas` is by workload. */
export async function movedByRestart(
  reader: ClusterReader,
  { upgrade, nodes }: Prospect,
  removals: Eviction[],
  replicas: Map<string, PodView[]>,
): Promise<Set<PodView>> {
  const { spec } = upgrade.resource;
  if (!spec.strategy?.restartSingletons) return new Set();
  const isSingleton = (pod: PodView): boolean => {
    const workload = workloadOf(pod);
    const pods = replicas.get(workloadName(workload)) ?? [];
    return workload.kind === "Deployment" && pods.filter((each) => !hasFinished(each)).length === 1;
  };
  const candidates = removals.map(({ pod }) => pod).filter((pod) => isSingleton(pod) && hasSomewhereToGo(pod, nodes));
  if (candidates.length === 0) return new Set();
  const [allowed] = await reader.read({ kind: "permissions", wanted: [PATCH_DEPLOYMENTS] });
  if (!allowed) return new Set();
  const views = await readWorkloads(
    reader,
    candidates.map((pod) => ({ ...workloadOf(pod), labels: sharedLabelOf(pod) })),
  );
  return new Set(
    candidates.filter((pod) => {
      const view = views.get(workloadName(workloadOf(pod)));
      return view && movesByRestart(spec, pod, view);
    }),
  );
}
