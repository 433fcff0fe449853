import type { Account, Explanation } from "../../shared/model/api/views.ts";
import { headline, indented, nodeLines, timing } from "./status-text.ts";

function accountLines(account: Account): string[] {
  const { upgrade, rollout, stage, message, notes, warnings, nodes } = account;
  const place = [`Upgrade ${upgrade}`, rollout && `rollout ${rollout}`, stage && stage !== "all" && `stage ${stage}`];
  return [
    "",
    headline(place.filter(Boolean).join(", "), account),
    ...indented([message, ...timing(account), ...notes, ...warnings.map((warning) => `warning: ${warning}`)]),
    ...nodeLines(nodes, [message]),
    ...(account.truncated ? ["  There are more nodes than are shown here: fleetroll get nodes"] : []),
    ...nodes.flatMap(({ name, reason, logs = [] }) => {
      const pod = reason === "WorkloadUnhealthy" ? `the pod that holds up ${name}` : `the failed pod on ${name}`;
      return logs.length === 0 ? [] : [`  The last lines of ${pod}:`, ...indented(logs, "    | ")];
    }),
  ];
}

export function explainText({ cluster, node, message, warnings, upgrades }: Explanation): string[] {
  const fresh = warnings.filter((warning) => !upgrades.some((each) => each.message && warning.endsWith(each.message)));
  return [
    node === undefined ? `Cluster ${cluster}` : `Node ${node} of cluster ${cluster}`,
    ...indented([upgrades.length === 0 ? message : undefined, ...fresh.map((warning) => `warning: ${warning}`)]),
    ...upgrades.flatMap(accountLines),
  ];
}
