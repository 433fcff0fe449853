import type { PodView } from "../../model/observations.ts";
import { listOf } from "../../text/wording.ts";
import type { Finding } from "./finding.ts";
import { type Drains, type Loss, lossOf } from "./losses.ts";

const MAX_NAMED = 20;

const OUTAGES = {
  gone: "Deleted for good, since no controller makes the pod again",
  stranded: "Down until the node is back, since no other node can run it",
  moving: "Down while its only replica moves to another node",
};

/** A Job serves nobody, and what an operator runs for one node has nothing to do while that node is out. */
function isApplication({ controller, labels, node, mayFinish }: PodView): boolean {
  const ofItsNode = controller?.apiVersion !== "apps/v1" && Object.values(labels).includes(node);
  return controller?.kind !== "Job" && !mayFinish && !(controller && ofItsNode);
}

/** Replicas that share a node and can move go one at a time. */
function outageOf({ pod, drain, stranded, replicas }: Loss): keyof typeof OUTAGES | undefined {
  if (!pod.controller) return drain.force ? "gone" : undefined;
  if (stranded) return "stranded";
  return replicas === 1 ? "moving" : undefined;
}

/** One warning for each kind of outage. `workloads` has every workload's pods, by its name. */
export function outageFindings(workloads: Map<string, PodView[]>, drains: Drains): Finding[] {
  const down = [...workloads].flatMap(([name, pods]) => {
    const loss = lossOf(pods, drains);
    return loss && isApplication(loss.pod) ? { outage: outageOf(loss), name: `${name} (node ${loss.pod.node})` } : [];
  });
  return Object.entries(OUTAGES).flatMap(([outage, words]): Finding[] => {
    const names = down.filter((each) => each.outage === outage).map(({ name }) => name);
    if (names.length === 0) return [];
    return [{ effect: "warns", reason: "Draining", message: `${words}: ${listOf(names, MAX_NAMED)}.` }];
  });
}
