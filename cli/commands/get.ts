import * as z from "zod";
import { formatSelector } from "../../shared/engine/selectors.ts";
import { UserError } from "../../shared/errors.ts";
import type { DeadLetterItem } from "../../shared/model/api/items.ts";
import type { Api, Input } from "../../shared/model/api/operations.ts";
import type { NodeItem } from "../../shared/model/api/replies.ts";
import { formatFreezeDates } from "../../shared/model/calendar.ts";
import { CLUSTER_NAME_LABEL } from "../../shared/model/labels.ts";
import { formatOsResult } from "../../shared/model/os-result.ts";
import { displayPhase } from "../../shared/model/phases.ts";
import { escapeControls } from "../../shared/text/escape-controls.ts";
import { nearest, suggestChoice } from "../../shared/text/suggest.ts";
import { quoted } from "../../shared/text/wording.ts";
import { formatTime, formatTimestamp } from "../../shared/time/format-time.ts";
import { parsePastTime } from "../arguments.ts";
import { printList, warn } from "../output/print.ts";
import { formatCounts, formatTargets, formatUntil } from "../output/status.ts";
import { formatAge, formatTable } from "../output/table.ts";
import { LISTABLE_KINDS } from "../program.ts";
import { listAll, type PipelineFlags, withSession } from "../session.ts";

export interface GetOptions extends PipelineFlags {
  selector?: string;
  cluster?: string;
  since?: string;
  until?: string;
}

const MAX_BODY_CHARACTERS = 200;

/** A control character is shown and not dropped, since it may be why the message failed. */
function formatBody({ body, truncated }: DeadLetterItem): string {
  const characters = [...body];
  const cut = truncated || characters.length > MAX_BODY_CHARACTERS;
  return `${escapeControls(characters.slice(0, MAX_BODY_CHARACTERS).join(""))}${cut ? "…" : ""}`;
}

async function getDeadLetters(queue: string | undefined, options: GetOptions): Promise<void> {
  if (options.selector !== undefined || options.cluster !== undefined)
    throw new UserError("Dead letters have no labels and no cluster. To see fewer, name a queue.");
  const list = await withSession(options, "existing-or-empty", ({ api }) => api.listDeadLetters({ queue }));
  const rows = list.items.map((item) => [formatTimestamp(item.sentAt), item.queue, formatBody(item)]);
  await printList(options, list, "dead letters", formatTable(["SENT", "QUEUE", "BODY"], rows));
  if (list.truncated) warn("The list is cut short: a queue has more dead letters than these.");
}

type Query = Input<"listEvents">;
type Lister = (api: Api, query: Query) => Promise<{ items: unknown[]; table: string[] }>;

function lister<Item>(
  list: (api: Api) => (query: Query) => Promise<{ items: Item[]; next?: string }>,
  columns: Record<string, (item: Item) => string | number | undefined>,
): Lister {
  return async (api, query) => {
    const items = await listAll((after) => list(api)({ ...query, after, limit: 500 }));
    const rows = items.map((item) => Object.values(columns).map((cell) => cell(item)?.toString()));
    return { items, table: formatTable(Object.keys(columns), rows) };
  };
}

function formatLabels(labels: Record<string, string> = {}): string {
  return Object.entries(labels)
    .flatMap(([key, value]) => (key === CLUSTER_NAME_LABEL ? [] : `${key}=${value}`))
    .join(",");
}

const perDistributionSchema = z.union([z.string(), z.record(z.string(), z.string())]).optional();
const targetSchema = z.object({ channel: perDistributionSchema, version: perDistributionSchema });

function formatBuiltIn(kubernetes: unknown): string {
  const { channel, version } = targetSchema.safeParse(kubernetes).data ?? {};
  const target = version ?? channel ?? {};
  return `built in (${typeof target === "string" ? target : formatLabels(target)})`;
}

/** As kubectl words it. */
function formatNodeStatus({ ready, unschedulable }: NodeItem): string | undefined {
  return ready === undefined
    ? undefined
    : `${ready ? "Ready" : "NotReady"}${unschedulable ? ",SchedulingDisabled" : ""}`;
}

const KINDS: Record<Exclude<(typeof LISTABLE_KINDS)[number], "dead-letters">, Lister> = {
  clusters: lister((api) => api.listClusters, {
    NAME: ({ metadata }) => metadata.name,
    DISTRIBUTION: ({ status }) => status.distribution,
    VERSIONS: ({ status }) => Object.keys(status.kubelets ?? {}).join(",") || status.version,
    NODES: ({ status }) => status.nodes,
    SERVER: ({ status }) => (status.agent ? undefined : status.server),
    AGENT: ({ status: { agent } }) => agent && (agent.version ?? "unknown"),
    HEARD: ({ status: { agent } }) => agent && (agent.lastHeardAt ? `${formatAge(agent.lastHeardAt)} ago` : "never"),
    PROBLEM: ({ spec, status }) => status.reason ?? (spec.paused ? "Paused" : undefined),
    "HELD UNTIL": ({ spec, status }) => status.hold && formatTime(status.hold.until, spec.timeZone),
    LABELS: ({ metadata }) => formatLabels(metadata.labels),
    FROM: ({ status }) => (status.fromRun ? "run" : undefined),
  }),
  calendars: lister((api) => api.listCalendars, {
    NAME: ({ metadata }) => metadata.name,
    CLUSTERS: ({ spec }) => formatSelector(spec.clusters),
    WINDOWS: ({ spec }) =>
      spec.windows
        ?.map(({ days, start, duration }) => `${days?.join(",") ?? "daily"} ${start} for ${duration}`)
        .join("; "),
    FREEZES: ({ spec }) =>
      spec.freezes
        ?.map((freeze) =>
          [freeze.name, formatFreezeDates(freeze), freeze.scope === "minor" && "(minors)"].filter(Boolean).join(" "),
        )
        .join("; "),
  }),
  secrets: lister((api) => api.listSecrets, {
    NAME: ({ metadata }) => metadata.name,
    NAMESPACE: ({ metadata }) => metadata.namespace,
    KEYS: ({ data }) => (data ? Object.keys(data).join(",") : "(cannot be decrypted; apply it again)"),
  }),
  plans: lister((api) => api.listPlans, {
    NAME: ({ metadata }) => metadata.name,
    TARGET: ({ spec }) => spec.version ?? spec.channel,
    CONCURRENCY: ({ spec }) => spec.concurrency,
    UPGRADES: ({ status }) => status.upgrades.join(",") || "none",
  }),
  upgrades: lister((api) => api.listUpgrades, {
    NAME: ({ metadata }) => metadata.name,
    PLANS: ({ spec }) => spec.plans?.join(",") ?? (spec.os ? "built in (os)" : formatBuiltIn(spec.kubernetes)),
    ROLLOUT: ({ status }) => status.rollout,
    PHASE: ({ status }) => displayPhase(status),
    REASON: ({ status }) => status.waiting?.reason ?? status.reason ?? (status.paused ? "Paused" : undefined),
    UNTIL: ({ status }) => formatUntil(status),
    FROM: ({ status }) => (status.fromRun ? "run" : undefined),
  }),
  rollouts: lister((api) => api.listRollouts, {
    NAME: ({ name }) => name,
    TARGET: ({ targets, rollback }) => `${rollback ? "back from " : ""}${formatTargets(targets)}`,
    PHASE: displayPhase,
    REASON: ({ waiting, reason }) => waiting?.reason ?? reason,
    UNTIL: formatUntil,
    CLUSTERS: ({ counts }) => formatCounts(counts),
    AGE: ({ createdAt }) => formatAge(createdAt),
  }),
  nodes: lister((api) => api.listNodes, {
    CLUSTER: ({ cluster }) => cluster,
    NODE: ({ name }) => name,
    STATUS: formatNodeStatus,
    VERSION: ({ version }) => version,
    "OS IMAGE": ({ osImage }) => osImage,
    KERNEL: ({ kernel }) => kernel,
    ROLLOUT: ({ rollout }) => rollout,
    PLAN: ({ plan }) => plan,
    PHASE: ({ phase }) => phase,
    FROM: ({ from }) => from,
    TO: ({ to }) => to,
    OS: ({ os }) => os && formatOsResult(os),
    REASON: ({ reason }) => reason,
  }),
  events: lister((api) => api.listEvents, {
    TIME: ({ at }) => formatTimestamp(at),
    TYPE: ({ type }) => type,
    CLUSTER: ({ cluster }) => cluster,
    BY: ({ by }) => by,
    MESSAGE: ({ message, note }) => (note && !message.includes(note) ? `${message} (${note})` : message),
  }),
};

/** Events outlive their subject, so a name is checked for a typo only after it has matched no event. */
async function refuseUnknown(api: Api, { name, cluster }: Query): Promise<void> {
  if (cluster !== undefined) await api.listClusters({ name: cluster });
  if (name !== undefined) await api.listRollouts({ name, limit: 1 });
}

/** Only within one cluster, since reading a whole fleet's nodes is too costly for a suggestion. */
async function suggestNode(api: Api, { name, selector, cluster }: Query): Promise<void> {
  if (name === undefined || cluster === undefined) return;
  const nodes = await listAll((after) => api.listNodes({ selector, cluster, after, limit: 500 }));
  const likely = nearest(name, new Set(nodes.map((node) => node.name)));
  if (likely) throw new UserError(`There is no node named ${quoted(name)}. Did you mean ${likely}?`, "not-found");
}

export async function get(given: string, name: string | undefined, options: GetOptions): Promise<void> {
  const plural = given.toLowerCase().replace(/s?$/, "s");
  const kind = LISTABLE_KINDS.find((each) => each === plural);
  if (!kind) throw new UserError(`There is no list of ${quoted(given)}. ${suggestChoice(plural, LISTABLE_KINDS)}`);
  const [since, until] = [parsePastTime("--since", options.since), parsePastTime("--until", options.until)];
  const period = (since ?? until) === undefined ? undefined : { since, until };
  if (period && kind !== "events") throw new UserError("--since and --until are only for events. Leave them out.");
  if (kind === "dead-letters") return getDeadLetters(name, options);
  const { selector, cluster } = options;
  const { items, table } = await withSession(options, "existing-or-empty", async ({ api }) => {
    const found = await KINDS[kind](api, { name, selector, cluster, ...period });
    if (kind === "events" && found.items.length === 0) await refuseUnknown(api, { name, cluster });
    if (kind === "nodes" && found.items.length === 0) await suggestNode(api, { name, selector, cluster });
    return found;
  });
  await printList(options, { items }, kind, table);
}
