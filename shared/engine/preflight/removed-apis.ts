import type { ClusterReader } from "../cluster-reader.ts";
import { movesApiServer, readApiServers } from "../node/hazards.ts";
import { isServer } from "../roles.ts";
import type { Finding, Prospect } from "./finding.ts";
import { changeIn, minorOf } from "./moves.ts";

export async function removedApis(reader: ClusterReader, { nodes, ahead }: Prospect): Promise<Finding[]> {
  const moving = ahead.filter((each) => {
    const change = each.task.server && changeIn(each);
    return change && movesApiServer(each.node, change);
  });
  if (moving.length === 0) return [];
  const servers = await readApiServers(reader, nodes.filter(isServer));
  const present = Math.min(...servers.map(({ version }) => minorOf(version)).filter(Number.isInteger));
  const target = Math.max(...moving.map(({ task }) => minorOf(task.version)).filter(Number.isInteger));
  if (target <= present) return [];

  const answer = await reader.read({ kind: "deprecatedApis" });
  if ("unread" in answer) {
    const message = `It was not checked whether APIs that v1.${target} no longer serves are in use. ${answer.unread}`;
    return [{ effect: "warns", reason: "RemovedApiInUse", message }];
  }
  return answer.apis.flatMap(({ apiVersion, resource, removedIn }): Finding[] => {
    const minor = minorOf(`v${removedIn}.0`);
    if (!(minor > present && minor <= target)) return [];
    const message = `Something has called ${resource} of ${apiVersion}, which v${removedIn} removes. Find it in the audit log by the annotation k8s.io/removed-release, and move it to a newer API. The API server remembers the call until it restarts, so then give the Upgrade ignore: [RemovedApiInUse].`;
    return [{ effect: "blocks", reason: "RemovedApiInUse", message, subject: `${apiVersion} ${resource}` }];
  });
}
