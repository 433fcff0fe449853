import type { NodeView } from "../../model/observations.ts";
import type { Condition } from "../../model/reasons.ts";
import type { Revision } from "../../model/records/plan-record.ts";
import { hashWith, missingSecret, secretsOf } from "../cluster/secrets.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import { type ClusterContext, revisionOf } from "../context.ts";
import { type Goal, type Need, needOf } from "../need.ts";
import type { Halt } from "../recipe/stops.ts";
import { matches } from "../selectors.ts";
import { type Wave, wavesOf } from "./waves.ts";

export interface PlanGoal extends Goal {
  revision: Revision;
  /** Where it depends on the cluster, and so is not the Plan's own. */
  concurrency?: number;
  needOf(node: NodeView): Need;
}

/** The Plans that a cluster goes through, in order. */
export interface UpgradePath {
  waves: Wave<PlanGoal>[];
  warnings: string[];
  /** Why it must not be set out on. */
  flaw?: Condition;
}

/** For an Upgrade that names its Plans. */
export async function plansCourse(
  reader: ClusterReader,
  situation: ClusterContext,
  nodes: NodeView[],
): Promise<UpgradePath | Halt> {
  const { now, rollout } = situation;
  const goals = await Promise.all(
    rollout.plans.map(async ({ version, revision: digest }): Promise<PlanGoal & { missing?: Condition }> => {
      const revision = revisionOf(situation, digest);
      const { plan } = revision;
      const secrets = await secretsOf(reader, revision);
      const selects = nodes.some(({ labels }) => matches(plan.spec.nodeSelector, labels));
      const goal: Goal = { plan, version, tick: rollout.tick, hash: hashWith(revision, version, secrets), now };
      const missing = selects ? missingSecret(revision, secrets) : undefined;
      return { ...goal, revision, missing, needOf: (node) => needOf(node, goal) };
    }),
  );
  const why = goals.find((goal) => goal.missing)?.missing;
  return why ? { verdict: { standing: "blocked", why } } : { waves: wavesOf(goals), warnings: [] };
}
