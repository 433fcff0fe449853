import * as z from "zod";
import { UserError } from "../../shared/errors.ts";
import type { Api, Input } from "../../shared/model/api/operations.ts";
import { CLUSTER_NAME_LABEL } from "../../shared/model/labels.ts";
import { likelyOrAll, nearest } from "../../shared/text/suggest.ts";
import { quoted } from "../../shared/text/wording.ts";
import { allItems } from "../all-items.ts";
import { EXIT } from "../exit.ts";
import { printData } from "../output/data.ts";
import { print, say } from "../output/messages.ts";
import { countsText, targetsText } from "../output/status-text.ts";
import type { Format } from "../output/statuses.ts";
import { ageOf, tableOf } from "../output/table.ts";
import { LISTED } from "../program/choices.ts";
import { type Whereabouts, withSession } from "../session.ts";
import { getDeadLetters } from "./dead-letters.ts";

export interface GetOptions extends Whereabouts {
  selector?: string;
  cluster?: string;
  output?: Format;
}

type Query = Input<"listClusters">;
type Lister = (api: Api, query: Query) => Promise<{ items: unknown[]; table: string[] }>;

function lister<Item>(
  list: (api: Api) => (query: Query) => Promise<{ items: Item[]; next?: string }>,
  columns: Record<string, (item: Item) => string | number | undefined>,
): Lister {
  return async (api, query) => {
    const items = await allItems((after) => list(api)({ ...query, after, limit: 500 }));
    const rows = items.map((item) => Object.values(columns).map((cell) => cell(item)?.toString()));
    return { items, table: tableOf(Object.keys(columns), rows) };
  };
}

function labelsText(labels: Record<string, string> = {}): string {
  return Object.entries(labels)
    .flatMap(([key, value]) => (key === CLUSTER_NAME_LABEL ? [] : `${key}=${value}`))
    .join(",");
}

const forEachSchema = z.union([z.string(), z.record(z.string(), z.string())]).optional();
const targetSchema = z.object({ channel: forEachSchema, version: forEachSchema });

function builtInText(kubernetes: unknown): string {
  const { channel, version } = targetSchema.safeParse(kubernetes).data ?? {};
  const target = version ?? channel ?? {};
  const forEach = (map: object): string =>
    Object.entries(map)
      .map(([name, value]) => `${name}=${value}`)
      .join(",");
  return `built in (${typeof target === "string" ? target : forEach(target)})`;
}

const DEAD_LETTERS = "dead-letters";

const KINDS: Record<Exclude<(typeof LISTED)[number], typeof DEAD_LETTERS>, Lister> = {
  clusters: lister((api) => api.listClusters, {
    NAME: ({ metadata }) => metadata.name,
    DISTRIBUTION: ({ status }) => status.distribution,
    VERSIONS: ({ status }) => Object.keys(status.kubelets ?? {}).join(",") || status.version,
    NODES: ({ status }) => status.nodes,
    SERVER: ({ status }) => (status.agent ? undefined : status.server),
    AGENT: ({ status: { agent } }) => agent && (agent.version ?? "unknown"),
    HEARD: ({ status: { agent } }) => agent && (agent.lastHeardAt ? `${ageOf(agent.lastHeardAt)} ago` : "never"),
    PROBLEM: ({ spec, status }) => status.reason ?? (spec.paused ? "Paused" : undefined),
    LABELS: ({ metadata }) => labelsText(metadata.labels),
    FROM: ({ status }) => (status.fromRun ? "run" : undefined),
  }),
  plans: lister((api) => api.listPlans, {
    NAME: ({ metadata }) => metadata.name,
    TARGET: ({ spec }) => spec.version ?? spec.channel,
    CONCURRENCY: ({ spec }) => spec.concurrency,
    UPGRADES: ({ status }) => status.upgrades.join(",") || "none",
  }),
  upgrades: lister((api) => api.listUpgrades, {
    NAME: ({ metadata }) => metadata.name,
    PLANS: ({ spec }) => spec.plans?.join(",") ?? builtInText(spec.kubernetes),
    ROLLOUT: ({ status }) => status.rollout,
    PHASE: ({ status }) => status.phase,
    REASON: ({ status }) => status.reason ?? (status.paused ? "Paused" : undefined),
    FROM: ({ status }) => (status.fromRun ? "run" : undefined),
  }),
  rollouts: lister((api) => api.listRollouts, {
    NAME: ({ name }) => name,
    TARGET: ({ targets }) => targetsText(targets),
    PHASE: ({ phase }) => phase,
    REASON: ({ reason }) => reason,
    CLUSTERS: ({ counts }) => countsText(counts),
    AGE: ({ createdAt }) => ageOf(createdAt),
  }),
  nodes: lister((api) => api.listNodes, {
    CLUSTER: ({ cluster }) => cluster,
    NODE: ({ name }) => name,
    ROLLOUT: ({ rollout }) => rollout,
    PLAN: ({ plan }) => plan,
    PHASE: ({ phase }) => phase,
    FROM: ({ from }) => from,
    TO: ({ to }) => to,
    REASON: ({ reason }) => reason,
  }),
  events: lister((api) => api.listEvents, {
    TIME: ({ at }) => at.replace(/\.\d+Z$/, "Z"),
    TYPE: ({ type }) => type,
    CLUSTER: ({ cluster }) => cluster,
    BY: ({ by }) => by,
    MESSAGE: ({ message, note }) => (note && !message.includes(note) ? `${message} (${note})` : message),
  }),
};

/** Events outlive what they are about, so a name counts as a slip only once it has matched none. */
async function refuseUnknown(api: Api, { name, cluster }: Query): Promise<void> {
  if (cluster !== undefined) await api.listClusters({ name: cluster });
  if (name !== undefined) await api.listRollouts({ name, limit: 1 });
}

/** Only within one cluster, since a fleet's nodes are too many to read for a guess. */
async function refuseSlip(api: Api, { name, selector, cluster }: Query): Promise<void> {
  if (name === undefined || cluster === undefined) return;
  const nodes = await allItems((after) => api.listNodes({ selector, cluster, after, limit: 500 }));
  const likely = nearest(name, new Set(nodes.map((node) => node.name)));
  if (likely) throw new UserError(`No Plan selects a node named ${quoted(name)}. Did you mean ${likely}?`, "not-found");
}

export async function get(given: string, name: string | undefined, options: GetOptions): Promise<number> {
  const plural = given.toLowerCase().replace(/s?$/, "s");
  const kind = LISTED.find((each) => each === plural);
  if (!kind) throw new UserError(`There is no list of ${quoted(given)}. ${likelyOrAll(plural, LISTED)}`);
  if (kind === DEAD_LETTERS) return getDeadLetters(name, options);
  const { selector, cluster, output } = options;
  const { items, table } = await withSession(options, "existing-or-empty", async ({ api }) => {
    const found = await KINDS[kind](api, { name, selector, cluster });
    if (kind === "events" && found.items.length === 0) await refuseUnknown(api, { name, cluster });
    if (kind === "nodes" && found.items.length === 0) await refuseSlip(api, { name, selector, cluster });
    return found;
  });
  if (output) await printData({ items }, output);
  else if (items.length > 0) print(table.join("\n"));
  else say(`No ${kind} found.`);
  return EXIT.done;
}
