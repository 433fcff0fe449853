import { UserError } from "../../shared/errors.ts";
import type { ApiContext, HandlerContext } from "../../shared/handler-context.ts";
import { type Api, buildApi } from "../../shared/model/api/operations.ts";
import { isOrder, type OrderId } from "../../shared/model/api/orders.ts";
import type { Role } from "../../shared/model/records/token.ts";
import { VERSION } from "../../shared/product.ts";
import { keys } from "../../shared/state/keys.ts";
import { CLUSTER } from "../../shared/state/record-types.ts";
import { refuseWhileRestoring } from "../../shared/state/restoring.ts";
import { loadSupportTable } from "../../shared/state/support.ts";
import { enqueue } from "../../shared/state/transaction.ts";
import { importAgent, revokeAgent } from "./agents.ts";
import { apply } from "./apply/apply.ts";
import { listClusterGroups } from "./cluster-groups.ts";
import { listDeadLetters, redrive } from "./dead-letters.ts";
import { deleteResource } from "./delete.ts";
import { deleteResources } from "./delete-resources.ts";
import { diff } from "./diff/diff.ts";
import { explain } from "./explain.ts";
import { forecast, forecastApply } from "./forecast.ts";
import { importCluster } from "./import-cluster.ts";
import { listEvents, listRollouts } from "./list-history.ts";
import { listNodes } from "./list-nodes.ts";
import { listCalendars, listClusters, listPlans, listSecrets, listUpgrades } from "./list-resources.ts";
import { clusterNamed } from "./lookup.ts";
import { testNotifications } from "./notify-test.ts";
import { carryOut } from "./orders/carry-out.ts";
import { preview } from "./preview.ts";
import { previewRollback } from "./preview-rollback.ts";
import { listRolloutEvents, listRolloutNodes, reportRollout } from "./reports/rollout.ts";
import { setSupportTable } from "./reports/support-table.ts";
import { reportVersions } from "./reports/versions.ts";
import { status } from "./status.ts";
import { expedite } from "./steer/expedite.ts";
import { hold, unhold } from "./steer/hold.ts";
import { label } from "./steer/label.ts";
import { listCommands } from "./steer/list-commands.ts";
import { abort, setPause, setPauseForAll } from "./steer/pause-or-abort.ts";
import { retry, skip } from "./steer/retry-or-skip.ts";
import { releaseAgain, rollback } from "./steer/rollback.ts";
import { approve, skipStage } from "./steer/stages.ts";
import { createToken, listTokens, revokeToken } from "./tokens.ts";

function operationsIn(context: ApiContext, role: Role): Api {
  const notRestoring = (): Promise<void> => refuseWhileRestoring(context.table);
  return {
    apply: (input) => notRestoring().then(() => apply(context, input)),
    preview: (input) => preview(context, input),
    importCluster: (input) => notRestoring().then(() => importCluster(context, input)),
    importAgent: (input) => notRestoring().then(() => importAgent(context, input)),
    revokeAgent: (input) => revokeAgent(context, input),
    delete: (input) => notRestoring().then(() => deleteResource(context, input)),
    deleteResources: (input) => notRestoring().then(() => deleteResources(context, input)),
    diff: (input) => notRestoring().then(() => diff(context, input, role)),
    forecast: (input) => forecast(context, input),
    forecastApply: (input) => notRestoring().then(() => forecastApply(context, input, role)),
    async clusterChanged({ cluster }) {
      await clusterNamed(context.table, cluster);
      const message = { type: "observe-cluster", cluster } as const;
      const ofRuns = await context.table.get(CLUSTER, keys.cluster(cluster, true));
      await enqueue(context, message, ...(ofRuns ? [{ ...message, fromRun: true }] : []));
      return {};
    },
    status: (input) => status(context, input),
    listClusterGroups: (input) => listClusterGroups(context, input),
    listCommands: (input) => listCommands(context, input),
    explain: (input) => explain(context, input),
    listClusters: (input) => listClusters(context, input),
    listCalendars: (input) => listCalendars(context, input),
    listSecrets: (input) => listSecrets(context, input),
    listPlans: (input) => listPlans(context, input),
    listUpgrades: (input) => listUpgrades(context, input),
    listRollouts: (input) => listRollouts(context, input),
    listNodes: (input) => listNodes(context, input),
    listEvents: (input) => listEvents(context, input),
    reportVersions: (input) => reportVersions(context, input),
    reportRollout: (input) => reportRollout(context, input),
    listRolloutEvents: (input) => listRolloutEvents(context, input),
    listRolloutNodes: (input) => listRolloutNodes(context, input),
    getSupportTable: () => loadSupportTable(context.table),
    setSupportTable: (input) => notRestoring().then(() => setSupportTable(context, input)),
    resetSupportTable: (input) => notRestoring().then(() => setSupportTable(context, input)),
    listDeadLetters: (input) => listDeadLetters(context, input),
    pause: (input) => setPause(context, input, true),
    resume: (input) => setPause(context, input, false),
    pauseAll: (input) => setPauseForAll(context, input, true),
    resumeAll: (input) => notRestoring().then(() => setPauseForAll(context, input, false)),
    abort: (input) => abort(context, input),
    rollback: (input) => notRestoring().then(() => rollback(context, input)),
    previewRollback: (input) => previewRollback(context, input),
    approve: (input) => approve(context, input),
    retry: async (input) => (await releaseAgain(context, input)) ?? retry(context, input),
    skip: (input) => (input.stage === undefined ? skip(context, input) : skipStage(context, input, input.stage)),
    expedite: (input) => expedite(context, input),
    hold: (input) => notRestoring().then(() => hold(context, input)),
    unhold: (input) => notRestoring().then(() => unhold(context, input)),
    label: (input) => notRestoring().then(() => label(context, input)),
    redrive: (input) => redrive(context, input),
    testNotifications: (input) => testNotifications(context, input),
    whoAmI: async () => ({ name: context.by, role, version: VERSION, idempotencyKeys: true }),
    createSession: () =>
      Promise.reject(new UserError("Only serve signs a browser in. For this pipeline: fleetroll ui")),
    deleteSession: () => Promise.reject(new UserError("Only serve and ui have sessions, and each ends its own.")),
    createToken: (input) => createToken(context, input),
    listTokens: (input) => listTokens(context, input),
    revokeToken: (input) => revokeToken(context, input),
  };
}

/**
 * The function of each operation, for one caller. Parsing the input and checking the role are left to http/app.ts. With
 * an `id` it serves one request, whose order is carried out once however often it is repeated.
 */
export function apiFor(base: HandlerContext, by: string, role: Role = "admin", id?: OrderId): Api {
  const context: ApiContext = { ...base, by };
  const direct = operationsIn(context, role);
  return buildApi((operation) => (input) => {
    if (!isOrder(operation) || ("dryRun" in input && input.dryRun)) return direct[operation](input);
    return carryOut(context, { operation, input, run: (own) => operationsIn(own, role)[operation](input) }, id);
  });
}
