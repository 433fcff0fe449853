import pMap from "p-map";
import { requestRecheck, requestSurvey } from "../../shared/engine/cluster-state.ts";
import type { ClusterRollout, ClusterState } from "../../shared/model/records/cluster-rollout.ts";
import type { Rollout } from "../../shared/model/records/rollout.ts";
import { changeClusterRollout, readClusterRollouts } from "../../shared/state/cluster-rollouts.ts";
import type { State } from "../../shared/state/transaction.ts";

// Looks at clusters that a rollout asks for out of their turn.

const AT_ONCE = 100;

async function sendAll(
  state: State,
  rollout: Rollout,
  which: { standing: ClusterState; stage?: string },
  change: (clusterRollout: ClusterRollout) => ClusterRollout,
): Promise<void> {
  const { clusterRollouts } = await readClusterRollouts(state.table, rollout, {
    ...which,
    limit: Number.POSITIVE_INFINITY,
  });
  await pMap(
    clusterRollouts,
    (listed) =>
      changeClusterRollout(state, listed, (clusterRollout) =>
        clusterRollout.standing === which.standing ? change(clusterRollout) : undefined,
      ),
    { concurrency: AT_ONCE },
  );
}

/** Each counts as finished again only once it has answered, with no new node, and has passed the checks. */
export function sendForLastLook(state: State, rollout: Rollout, stage: string): Promise<void> {
  return sendAll(state, rollout, { standing: "succeeded", stage }, (clusterRollout) =>
    requestRecheck(clusterRollout, state.clock.now()),
  );
}

export function sendForSurvey(state: State, rollout: Rollout): Promise<void> {
  return sendAll(state, rollout, { standing: "waiting" }, (clusterRollout) =>
    requestSurvey(clusterRollout, state.clock.now()),
  );
}
