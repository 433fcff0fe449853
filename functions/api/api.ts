import { UserError } from "../../shared/errors.ts";
import type { Call, HandlerContext } from "../../shared/handler-context.ts";
import type { Api } from "../../shared/model/api/operations.ts";
import type { Role } from "../../shared/model/records/token.ts";
import { VERSION } from "../../shared/product.ts";
import { keys } from "../../shared/state/keys.ts";
import { CLUSTER } from "../../shared/state/record-types.ts";
import { refuseWhileRestoring } from "../../shared/state/restoring.ts";
import { enqueue } from "../../shared/state/transaction.ts";
import { importAgent, revokeAgent } from "./agents.ts";
import { listClusterGroups } from "./cluster-groups.ts";
import { listDeadLetters, redrive } from "./dead-letters.ts";
import { deleteResource } from "./delete.ts";
import { explain } from "./explain.ts";
import { importCluster } from "./import-cluster.ts";
import { listEvents, listNodes, listRollouts } from "./list-history.ts";
import { listClusters, listPlans, listUpgrades } from "./list-resources.ts";
import { clusterNamed } from "./lookup.ts";
import { preview } from "./preview.ts";
import { applyBesideRuns } from "./runs/beside-runs.ts";
import { status } from "./status.ts";
import { abort } from "./steer/abort.ts";
import { approve } from "./steer/approve.ts";
import { setPause, setPauseForAll } from "./steer/pause.ts";
import { retry, skip } from "./steer/retry-or-skip.ts";
import { skipStage } from "./steer/skip-stage.ts";
import { createToken, listTokens, revokeToken } from "./tokens.ts";

/** The API as one caller has it. Its inputs have been parsed, and its caller's rights checked, by whoever calls it. */
export function apiFor(context: HandlerContext, by: string, role: Role = "admin"): Api {
  const call: Call = { ...context, by };
  const whole = (): Promise<void> => refuseWhileRestoring(call.table);
  return {
    apply: (input) => whole().then(() => applyBesideRuns(call, input)),
    preview: (input) => preview(call, input),
    importCluster: (input) => whole().then(() => importCluster(call, input)),
    importAgent: (input) => whole().then(() => importAgent(call, input)),
    revokeAgent: (input) => revokeAgent(call, input),
    delete: (input) => whole().then(() => deleteResource(call, input)),
    async clusterChanged({ cluster }) {
      await clusterNamed(call.table, cluster);
      const look = { type: "observe-cluster", cluster } as const;
      const ofRuns = await call.table.get(CLUSTER, keys.cluster(cluster, true));
      await enqueue(call, look, ...(ofRuns ? [{ ...look, fromRun: true }] : []));
      return {};
    },
    status: (input) => status(call, input),
    listClusterGroups: (input) => listClusterGroups(call, input),
    explain: (input) => explain(call, input),
    listClusters: (input) => listClusters(call, input),
    listPlans: (input) => listPlans(call, input),
    listUpgrades: (input) => listUpgrades(call, input),
    listRollouts: (input) => listRollouts(call, input),
    listNodes: (input) => listNodes(call, input),
    listEvents: (input) => listEvents(call, input),
    listDeadLetters: (input) => listDeadLetters(call, input),
    pause: (input) => setPause(call, input, true),
    resume: (input) => setPause(call, input, false),
    pauseAll: (input) => setPauseForAll(call, input, true),
    resumeAll: (input) => whole().then(() => setPauseForAll(call, input, false)),
    abort: (input) => abort(call, input),
    approve: (input) => approve(call, input),
    retry: (input) => retry(call, input),
    skip: (input) => (input.stage === undefined ? skip(call, input) : skipStage(call, input, input.stage)),
    redrive: (input) => redrive(call, input),
    whoAmI: async () => ({ name: by, role, version: VERSION }),
    createSession: () =>
      Promise.reject(new UserError("Only serve signs a browser in. For this pipeline: fleetroll ui")),
    deleteSession: () => Promise.reject(new UserError("Only serve and ui have sessions, and each ends its own.")),
    createToken: (input) => createToken(call, input),
    listTokens: (input) => listTokens(call, input),
    revokeToken: (input) => revokeToken(call, input),
  };
}
