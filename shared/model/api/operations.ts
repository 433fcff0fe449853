import * as z from "zod";
import { UserError } from "../../errors.ts";
import { SECOND } from "../../time/clock.ts";
import { durationMs } from "../../time/duration.ts";
import { dayOrInstantSchema, timeZoneSchema } from "../calendar.ts";
import { credentialSchema } from "../credential.ts";
import { durationOfAtLeast, durationSchema } from "../fields.ts";
import { describeIssue, formatPath } from "../issues.ts";
import { dnsLabelSchema, labelKeySchema, labelsSchema, shortNameSchema } from "../names.ts";
import { IGNORABLE_BY_RUN, reasonSchema } from "../reasons.ts";
import { type Role, roleSchema } from "../records/token.ts";
import { resourceSchema } from "../resource.ts";
import { supportTableSchema } from "../support.ts";
import { appliedItemSchema, diffItemSchema, notComparedSchema, resourceIdSchema } from "./changes.ts";
import { forecastChangeSchema, forecastSchema, MAX_NODE_TIME_MS } from "./forecast.ts";
import {
  calendarItemSchema,
  clusterItemSchema,
  deadLetterItemSchema,
  eventItemSchema,
  planItemSchema,
  rolloutItemSchema,
  secretItemSchema,
  tokenItemSchema,
  upgradeItemSchema,
} from "./items.ts";
import {
  availableCommandsSchema,
  callerSchema,
  nodeItemSchema,
  type PageSchema,
  pageOf,
  receiptSchema as receipt,
  sessionSchema,
} from "./replies.ts";
import { nodeChangeSchema, reportedEventSchema, rolloutReportSchema, versionsReportSchema } from "./reports.ts";
import { problemSchema, type Route } from "./routes.ts";
import { clusterGroupsSchema, explanationSchema, previewSchema, statusSchema } from "./views.ts";

const MAX_PER_PAGE = 500;
/** Of a preview. */
export const CLUSTERS_PER_PAGE = 50;
export const MAX_NAMESPACES = 20;

/** A name to look up. One that could not exist is simply not found. */
const name = z.string().min(1, "must not be empty").max(253, "must have at most 253 characters");
const note = z.string().max(1000, "must have at most 1,000 characters");
const texts = z.array(z.string());

const listInput = z.strictObject({
  name: name.optional(),
  selector: z.string().max(4096).optional(),
  cluster: name.optional(),
  limit: z.int().min(1).max(MAX_PER_PAGE).optional(),
  /** The `next` of the page before. */
  after: z.string().max(2048).optional(),
});

const command = z.strictObject({
  upgrade: name,
  /** Refuses the command if this is no longer the newest rollout. */
  rollout: name.optional(),
  /** From a status or an explanation. Refuses the command if what it would affect has changed since. */
  revision: name.optional(),
  reason: note.optional(),
});
const targetedCommand = command.extend({
  cluster: name.optional(),
  node: name.optional(),
  /** Without a cluster: of the failed ones, only those that have this reason code. */
  failedWith: reasonSchema.optional(),
  /** Without a cluster: of the failed ones, only these. */
  clusters: z.array(name).optional(),
});
const rollbackInput = command.extend({
  cluster: name.optional(),
  node: name.optional(),
  /** Lifts the freezes that are in force. */
  ignore: z.array(z.literal("Frozen")).optional(),
});
const commandForAll = z.strictObject({ reason: note.optional() });

const importInput = z.strictObject({
  name: shortNameSchema,
  credential: credentialSchema,
  labels: labelsSchema.optional(),
  timeZone: timeZoneSchema.optional(),
  /** Where its Plans will be, for the check of its permissions. */
  namespaces: z.array(dnsLabelSchema).max(MAX_NAMESPACES).optional(),
  /**
   * For `run` and `plan`: it is stored apart from the fleet. The name is only a suggestion, a cluster that is known
   * already keeps its own, and one that does not answer is accepted, so that its rollout can say why it waits.
   */
  forRun: z.boolean().optional(),
  /** Treat a cluster that is slow to answer as unreachable, because others are waiting or time is short. */
  hurry: z.boolean().optional(),
});
export type ImportInput = z.infer<typeof importInput>;

/** Preflight blockers to override, and `Frozen` for the freezes that are in force. */
const ignore = z.array(z.enum(IGNORABLE_BY_RUN)).optional();

/**
 * Stores the resources as a run's own, apart from the applied ones, for these clusters or else for all that are
 * imported. The reply's items are its Upgrades, in order, under the names that they were given.
 */
const runSchema = z.strictObject({ clusters: z.array(shortNameSchema).optional(), ignore });

const applyInput = z.strictObject({
  resources: z.array(resourceSchema),
  /** Makes them this set's. Without it, each stays in the set that it is in. */
  applySet: shortNameSchema.optional(),
  /** Also deletes the set's other resources. */
  prune: z.boolean().optional(),
  /** Lets that delete imported Clusters, with their credentials. */
  pruneClusters: z.boolean().optional(),
});
const applyReply = z.object({
  items: z.array(appliedItemSchema),
  /** What will and will not happen as a result. */
  notes: texts,
  warnings: texts,
});

const forecastInput = z.strictObject({
  /** One node's whole upgrade. Default: as measured. */
  nodeTime: durationOfAtLeast(SECOND)
    .refine((text) => durationMs(text) <= MAX_NODE_TIME_MS, "must be at most 7d")
    .optional(),
  /** How long each approval takes. Default: no time. */
  approvalTime: durationSchema.optional(),
});

function route(role: Role, method: Route["method"], path: string, summary: string): Route {
  return { role, method, path, summary };
}

type Row<In, Out> = Route & { input: In; output: Out };

function list<Item extends z.ZodType>(
  path: string,
  summary: string,
  item: Item,
): Row<typeof listInput, PageSchema<Item>> {
  return { ...route("viewer", "GET", path, summary), input: listInput, output: pageOf(item) };
}

function steer<In extends z.ZodType>(path: string, summary: string, input: In): Row<In, typeof receipt> {
  return { ...route("operator", "POST", path, summary), input, output: receipt };
}

/**
 * Every operation of the API. The server's routes and role checks, the OpenAPI document and the clients are all made
 * from this. To add one, add a row here; the type checker then asks for its function in functions/api/api.ts.
 * The first route that matches a request takes it.
 */
const TABLE = {
  status: {
    ...route("viewer", "GET", "/v1/upgrades/{upgrade}/status", "An Upgrade's newest rollout, or the one named"),
    input: z.strictObject({
      upgrade: name,
      rollout: name.optional(),
      summary: z.boolean().optional(),
      /** For `run` itself, whose name may pass to another meanwhile: a digest of its clusters. */
      run: name.optional(),
    }),
    output: statusSchema,
  },
  listClusterGroups: {
    ...route("viewer", "GET", "/v1/upgrades/{upgrade}/clusters", "Its clusters' names, by stage, phase and reason"),
    input: listInput.pick({ after: true }).extend({ upgrade: name }),
    output: clusterGroupsSchema,
  },
  listCommands: {
    ...route("viewer", "GET", "/v1/commands", "What an operator can now do to one Upgrade, or to one cluster"),
    input: z.strictObject({ upgrade: name.optional(), cluster: name.optional() }),
    output: availableCommandsSchema,
  },
  explain: {
    ...route(
      "viewer",
      "GET",
      "/v1/clusters/{cluster}/explanation",
      "Why a cluster or a node is, or is not, being upgraded",
    ),
    input: z.strictObject({ cluster: name, node: name.optional() }),
    output: explanationSchema,
  },
  listClusters: list("/v1/clusters", "A page of Clusters", clusterItemSchema),
  listCalendars: list("/v1/calendars", "A page of Calendars", calendarItemSchema),
  listPlans: list("/v1/plans", "A page of Plans", planItemSchema),
  listUpgrades: list("/v1/upgrades", "A page of Upgrades", upgradeItemSchema),
  listRollouts: list("/v1/rollouts", "A page of rollouts", rolloutItemSchema),
  listNodes: list("/v1/nodes", "A page of nodes, with their part in any rollout", nodeItemSchema),
  listEvents: {
    ...list("/v1/events", "A page of the audit trail, oldest first", eventItemSchema),
    // A day is included whole, in UTC. The instant `until` is not.
    input: listInput.extend({ since: dayOrInstantSchema.optional(), until: dayOrInstantSchema.optional() }),
  },
  reportVersions: {
    ...route("viewer", "GET", "/v1/reports/versions", "A page of clusters and nodes, with their end of support"),
    input: listInput.pick({ selector: true, limit: true, after: true }),
    output: versionsReportSchema,
  },
  reportRollout: {
    ...route("viewer", "GET", "/v1/reports/rollouts/{name}", "A rollout, and whether its evidence is complete"),
    input: z.strictObject({ name }),
    output: rolloutReportSchema,
  },
  listRolloutEvents: {
    ...route("viewer", "GET", "/v1/reports/rollouts/{name}/events", "A page of its commands, overrides and results"),
    input: listInput.pick({ after: true }).extend({ name }),
    output: pageOf(reportedEventSchema),
  },
  listRolloutNodes: {
    ...route("viewer", "GET", "/v1/reports/rollouts/{name}/nodes", "A page of its nodes' starts and ends"),
    input: listInput.pick({ after: true }).extend({ name }),
    output: pageOf(nodeChangeSchema),
  },
  getSupportTable: {
    ...route("viewer", "GET", "/v1/support-table", "The days on which support for each version ends"),
    input: z.strictObject({}),
    output: supportTableSchema,
  },
  // SQS cannot page, so this list is truncated instead.
  listDeadLetters: {
    ...route("viewer", "GET", "/v1/dead-letters", "Messages that their handlers have failed on for good"),
    input: z.strictObject({ queue: name.optional() }),
    output: z.object({ items: z.array(deadLetterItemSchema), truncated: z.boolean() }),
  },
  diff: {
    ...route("viewer", "POST", "/v1/diff", "Show what an apply would change, and change nothing"),
    input: applyInput.extend({ after: z.string().max(2048).optional() }),
    // The fields beside `items` and `next` are empty on later pages.
    output: pageOf(diffItemSchema).extend({
      /** The effects of the Clusters' changes, with those that are alike counted together. */
      clusterEffects: texts,
      /** As an item's `freeing`. */
      freeingClusterEffects: z.number().optional(),
      forecasts: z.array(forecastChangeSchema),
      notCompared: z.array(notComparedSchema),
      /** Why the apply would be refused. */
      problems: z.array(problemSchema),
      warnings: texts,
    }),
  },
  forecast: {
    ...route("viewer", "GET", "/v1/upgrades/{upgrade}/forecast", "When each stage will start and end"),
    input: forecastInput.extend({ upgrade: name }),
    output: forecastSchema,
  },
  forecastApply: {
    ...route("viewer", "POST", "/v1/forecast", "The same after an apply of these resources, which changes nothing"),
    input: applyInput.extend({ ...forecastInput.shape, upgrade: name.optional() }),
    output: z.object({ items: z.array(forecastSchema), problems: z.array(problemSchema) }),
  },
  whoAmI: {
    ...route("viewer", "GET", "/v1/caller", "The caller's name and role"),
    input: z.strictObject({}),
    output: callerSchema,
  },
  createSession: {
    ...route("viewer", "POST", "/v1/sessions", "Make a token for a browser, good for a day"),
    input: z.strictObject({}),
    output: sessionSchema,
  },
  deleteSession: {
    ...route("viewer", "DELETE", "/v1/sessions", "Revoke the session that calls this"),
    input: z.strictObject({}),
    output: z.object({}),
  },

  pause: steer("/v1/upgrades/{upgrade}/pause", "Start no further node until it is resumed", command),
  resume: steer("/v1/upgrades/{upgrade}/resume", "Lift an Upgrade's pause", command),
  abort: steer("/v1/upgrades/{upgrade}/abort", "End the newest rollout", command),
  approve: steer("/v1/upgrades/{upgrade}/approve", "Let a stage start", command.extend({ stage: name })),
  retry: steer("/v1/upgrades/{upgrade}/retry", "Try again what has failed, or was skipped or aborted", targetedCommand),
  skip: steer(
    "/v1/upgrades/{upgrade}/skip",
    "Go on without a node, a cluster, every failed cluster or a stage",
    targetedCommand.extend({ stage: name.optional() }),
  ),
  expedite: {
    ...steer(
      "/v1/upgrades/{upgrade}/expedite",
      "Take one cluster now, ahead of its stage; `ignoreCalendar` needs an admin",
      command.extend({ cluster: name, ignoreCalendar: z.boolean().optional() }),
    ),
    adminFlag: "ignoreCalendar",
  },
  hold: steer(
    "/v1/clusters/{cluster}/hold",
    "Keep a cluster on its version",
    // A day is included, in the cluster's zone.
    z.strictObject({ cluster: name, until: dayOrInstantSchema, reason: note.optional() }),
  ),
  unhold: steer("/v1/clusters/{cluster}/unhold", "End a cluster's hold", commandForAll.extend({ cluster: name })),
  pauseAll: steer("/v1/pause", "Pause every Upgrade, also those applied later", commandForAll),
  resumeAll: steer("/v1/resume", "Lift the pause of every Upgrade", commandForAll),
  redrive: {
    ...route("operator", "POST", "/v1/dead-letters/redrive", "Send dead letters back to their queues"),
    input: z.strictObject({ queue: name.optional(), reason: note.optional() }),
    output: receipt.extend({ moved: z.number() }),
  },
  clusterChanged: {
    ...route("operator", "POST", "/v1/clusters/{cluster}/events", "Say that a cluster has changed"),
    status: 202 as const,
    input: z.strictObject({ cluster: name }),
    output: z.object({}),
  },

  apply: {
    ...route("admin", "POST", "/v1/apply", "Store resources: all of them, or none if one is invalid"),
    input: applyInput.extend({
      run: runSchema.optional(),
      /** Only checks them against what is stored. */
      dryRun: z.boolean().optional(),
      reason: note.optional(),
    }),
    output: applyReply,
  },
  preview: {
    ...route("admin", "POST", "/v1/preview", "Show what resources would do, and change nothing"),
    input: z.strictObject({
      resources: z.array(resourceSchema),
      /** The clusters that `run` would be given. Without them, the imported ones. */
      clusters: z.array(importInput).optional(),
      ignore,
      /** Show an `apply` instead of a `run`, as for files with an applied Upgrade. Not with `clusters` or `ignore`. */
      asApply: z.boolean().optional(),
      /** One page of clusters, for a preview too large for one reply. */
      after: z.string().max(2048).optional(),
      /** From the reply before. With it, `resources` needs no Cluster up to `after`, or past `through`. */
      resolved: z.string().optional(),
      /** The name at which the page ends at the latest. */
      through: z.string().max(2048).optional(),
    }),
    output: pageOf(previewSchema).extend({ notes: texts, warnings: texts, resolved: z.string().optional() }),
  },
  rollback: {
    ...route("admin", "POST", "/v1/upgrades/{upgrade}/rollback", "Stop the release, and take its nodes back"),
    input: rollbackInput,
    output: receipt,
  },
  previewRollback: {
    ...route(
      "admin",
      "POST",
      "/v1/upgrades/{upgrade}/rollback/preview",
      "Show what a rollback would do, and change nothing",
    ),
    input: rollbackInput.extend({ after: z.string().max(2048).optional() }),
    output: previewSchema.extend({ next: z.string().optional() }),
  },
  importCluster: {
    ...route("admin", "POST", "/v1/clusters", "Add a cluster, or renew its credential"),
    input: importInput,
    output: z.object({
      result: z.enum(["created", "renewed", "unchanged"]),
      cluster: clusterItemSchema,
      warnings: texts,
    }),
  },
  label: {
    ...route("admin", "POST", "/v1/clusters/{cluster}/labels", "Set and remove labels of a cluster"),
    input: z.strictObject({
      cluster: name,
      set: labelsSchema.optional(),
      remove: z.array(labelKeySchema).optional(),
      reason: note.optional(),
    }),
    output: receipt,
  },
  setSupportTable: {
    ...route("admin", "POST", "/v1/support-table", "Replace the support table"),
    input: commandForAll.extend({ table: supportTableSchema }),
    output: receipt,
  },
  resetSupportTable: {
    ...route("admin", "DELETE", "/v1/support-table", "Go back to the built-in support table"),
    input: commandForAll,
    output: receipt,
  },
  // It logs in with the receivers' Secrets, which on AWS only an admin's function may decrypt.
  testNotifications: {
    ...route("admin", "POST", "/v1/upgrades/{upgrade}/notify/test", "Send a test to each of an Upgrade's receivers"),
    input: z.strictObject({ upgrade: name, reason: note.optional() }),
    output: z.object({
      message: z.string(),
      items: z.array(
        z.object({ kind: z.string(), receiver: z.string(), delivered: z.boolean(), problem: z.string().optional() }),
      ),
    }),
  },
  // Their keys are encrypted with their values.
  listSecrets: {
    ...list("/v1/secrets", "A page of Secrets, without their values", secretItemSchema),
    role: "admin" as const,
  },
  importAgent: {
    ...route("admin", "POST", "/v1/agents", "Add a cluster that has an agent, or rotate that agent's token"),
    input: z.strictObject({
      name: shortNameSchema,
      labels: labelsSchema.optional(),
      timeZone: timeZoneSchema.optional(),
      /** How long the previous token keeps working. Default: not at all. */
      grace: durationSchema.optional(),
    }),
    output: z.object({ name: z.string(), token: z.string(), warnings: texts }),
  },
  revokeAgent: {
    ...route("admin", "DELETE", "/v1/agents/{name}/token", "Revoke the token of a cluster's agent"),
    input: z.strictObject({ name }),
    output: receipt,
  },
  createToken: {
    ...route("admin", "POST", "/v1/tokens", "Make a token, which is shown only this once"),
    input: z.strictObject({ name: shortNameSchema, role: roleSchema }),
    output: z.object({ name: z.string(), token: z.string() }),
  },
  listTokens: {
    ...route("admin", "GET", "/v1/tokens", "A page of tokens, without their values"),
    input: listInput.pick({ limit: true, after: true }),
    output: pageOf(tokenItemSchema),
  },
  revokeToken: {
    ...route("admin", "DELETE", "/v1/tokens/{name}", "Revoke a token"),
    input: z.strictObject({ name }),
    output: receipt,
  },
  deleteResources: {
    ...route("admin", "POST", "/v1/delete", "Remove applied resources: all of them, or none if one is not stored"),
    input: z.strictObject({
      resources: z.array(resourceIdSchema),
      /** Leaves out those that are not stored. */
      ignoreNotFound: z.boolean().optional(),
      reason: note.optional(),
    }),
    output: applyReply,
  },
  delete: {
    ...route("admin", "DELETE", "/v1/{kind}/{name}", "Remove a Cluster, a Calendar, a Plan, an Upgrade or a Secret"),
    input: z.strictObject({
      kind: z.enum(["clusters", "calendars", "plans", "upgrades", "secrets"]),
      name,
      reason: note.optional(),
    }),
    output: receipt,
  },
};

export type Operation = keyof typeof TABLE;
export type Input<O extends Operation> = z.output<(typeof TABLE)[O]["input"]>;
export type Output<O extends Operation> = z.output<(typeof TABLE)[O]["output"]>;

/** Each call rejects with a `UserError` for what its caller can fix. */
export type Api = { [O in Operation]: (input: Input<O>) => Promise<Output<O>> };

/** The table, typed so that generic code can handle any one operation. */
export const OPERATIONS: { [O in Operation]: Route & { input: z.ZodType<Input<O>>; output: z.ZodType<Output<O>> } } =
  TABLE;

export const OPERATION_NAMES: Operation[] = Object.keys(TABLE).filter((name): name is Operation => name in TABLE);

/** An Api whose operations are all made the same way, as a client's are. */
export function buildApi(make: <O extends Operation>(operation: O) => (input: Input<O>) => Promise<Output<O>>): Api {
  return Object.fromEntries(OPERATION_NAMES.map((operation) => [operation, make(operation)])) as Api;
}

const MAX_ISSUES = 10;

export function parseInput<O extends Operation>(operation: O, given: unknown): Input<O> {
  const parsed = OPERATIONS[operation].input.safeParse(given, { error: describeIssue });
  if (parsed.success) return parsed.data;
  const lines = parsed.error.issues
    .slice(0, MAX_ISSUES)
    .map(({ path, message }) => `${formatPath(path) || "request"}: ${message.slice(0, 500)}`);
  throw new UserError(lines.join("\n"));
}

/** Refuses in process what would be refused over HTTP. Resources were parsed when their files were read. */
export function withParsedInput(api: Api): Api {
  const parsing = buildApi((operation) => async (input) => api[operation](parseInput(operation, input)));
  return {
    ...parsing,
    apply: async ({ resources, ...rest }) =>
      api.apply({ ...parseInput("apply", { ...rest, resources: [] }), resources }),
    diff: async ({ resources, ...rest }) => api.diff({ ...parseInput("diff", { ...rest, resources: [] }), resources }),
    forecastApply: async ({ resources, ...rest }) =>
      api.forecastApply({ ...parseInput("forecastApply", { ...rest, resources: [] }), resources }),
    preview: api.preview,
  };
}
