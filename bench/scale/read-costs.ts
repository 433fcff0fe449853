import { apiFor } from "../../functions/api/api.ts";
import { bytesOf } from "../../functions/api/reply-size.ts";
import type { HandlerContext } from "../../shared/handler-context.ts";
import type { Api } from "../../shared/model/api/operations.ts";
import { createTable } from "../../shared/state/table.ts";
import { observedReads } from "./counting.ts";

export interface ReadCost {
  request: string;
  reads: number;
  bytesRead: number;
  replyBytes: number;
}

/** `cluster` and its `node` must exist. */
export interface Subject {
  upgrade: string;
  cluster: string;
  node: string;
}

function requestsAbout({ upgrade, cluster, node }: Subject): Record<string, (api: Api) => Promise<unknown>> {
  return {
    "status, summary": (api) => api.status({ upgrade, summary: true }),
    status: (api) => api.status({ upgrade }),
    "get clusters, a page": (api) => api.listClusters({}),
    "get clusters -l, a page": (api) => api.listClusters({ selector: `fleetroll/name=${cluster}` }),
    "explain CLUSTER": (api) => api.explain({ cluster }),
    "explain CLUSTER/NODE": (api) => api.explain({ cluster, node }),
  };
}

/** What each request takes from the store, and how large its reply is. */
export async function readCosts(context: HandlerContext, subject: Subject): Promise<ReadCost[]> {
  const costs: ReadCost[] = [];
  for (const [request, ask] of Object.entries(requestsAbout(subject))) {
    const cost: ReadCost = { request, reads: 0, bytesRead: 0, replyBytes: 0 };
    const reads = observedReads(context.store, (found) => {
      cost.reads++;
      cost.bytesRead += bytesOf(found);
    });
    const store = { ...context.store, ...reads };
    cost.replyBytes = bytesOf(await ask(apiFor({ ...context, store, table: createTable(store) }, "bench")));
    costs.push(cost);
  }
  return costs;
}
