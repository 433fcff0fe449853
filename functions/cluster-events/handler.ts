import * as z from "zod";
import { once } from "../../shared/data/collections.ts";
import { parseJson } from "../../shared/http/body.ts";
import { MalformedMessage } from "../../shared/model/messages.ts";
import { shortNameSchema } from "../../shared/model/names.ts";
import { enqueue, type State } from "../../shared/state/transaction.ts";

const eventSchema = z.strictObject({ type: z.literal("cluster-changed"), cluster: shortNameSchema });

/** Whoever may send to the public queue can make the pipeline refresh a cluster, and nothing else. */
export function clusterEvents(state: Pick<State, "queue">): (body: string) => Promise<void> {
  const sent = new Map<string, Promise<void>>();
  return async (body) => {
    const { cluster } = eventSchema.safeParse(parseJson(body)).data ?? {};
    if (cluster === undefined) throw new MalformedMessage('It is not {"type": "cluster-changed", "cluster": "NAME"}');
    return once(sent, cluster, () => enqueue(state, { type: "observe-cluster", cluster }));
  };
}
