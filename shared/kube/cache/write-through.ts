import type { Action } from "../../model/actions.ts";
import { NODE_LABEL } from "../../model/labels.ts";
import { type ApiReply, parseReply } from "../api-reply.ts";
import { parseJson } from "../http/read-body.ts";
import { jobSchema } from "../views/job.ts";
import { keyOf } from "../views/metadata.ts";
import { nodeSchema } from "../views/node.ts";
import type { Inventory } from "./inventory.ts";

/** Puts the result of a successful action into the caches, which the watches would do only a moment later. */
export function writeThrough(inventory: Inventory, action: Action, reply: ApiReply): void {
  const { nodes, jobs } = inventory;
  if (action.kind === "patchNode") {
    if (!nodes.cache) return;
    const node = parseReply(reply, nodeSchema);
    // A patch that changes nothing causes no event.
    if (node.resourceVersion === action.resourceVersion) nodes.cache.put(node);
    else nodes.wrote(node);
  } else if (action.kind === "createJob" || action.kind === "expireJob") {
    jobs.cache?.put(parseReply(reply, jobSchema));
  } else if (action.kind === "deleteJob") {
    // A Job that a finalizer holds comes back as itself, and one that is gone as a Status.
    const held = jobSchema.safeParse(parseJson(reply.body)).data;
    if (held?.view.deleting) jobs.cache?.put(held);
    else jobs.cache?.remove({ key: keyOf(action), uid: action.uid });
  } else {
    doubtTarget(inventory, action);
  }
}

/** The action's result is unknown, or it found that the world had moved on: the next read must ask the server. */
export function doubtTarget({ nodes, jobs, pods }: Inventory, action: Action): void {
  if (action.kind === "patchNode") {
    nodes.doubt({ key: action.name, nodeLabel: undefined });
  } else if (action.kind === "createJob") {
    jobs.doubt({ key: keyOf(action.job.metadata), nodeLabel: action.job.metadata.labels[NODE_LABEL] });
  } else if (action.kind === "deleteJob" || action.kind === "expireJob" || action.kind === "removePod") {
    const kind = action.kind === "removePod" ? pods : jobs;
    const known = kind.cache?.get(keyOf(action));
    if (known) kind.doubt({ key: known.key, nodeLabel: known.nodeLabel });
  }
}
