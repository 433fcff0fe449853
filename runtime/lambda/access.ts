import { PIPELINE } from "../../functions/pipeline.ts";
import { type Binding, URL_KINDS } from "../../shared/adapters/vault.ts";
import { QUEUE_NAMES, type QueueName } from "../../shared/model/messages.ts";
import type { Role } from "../../shared/model/records/token.ts";
import type { FunctionName } from "./names.ts";

/** What one function may do with the table and the key. Its IAM policy is made from this and from `PIPELINE`. */
export interface Access {
  /** Partitions of the table. A trailing `*` matches any suffix. */
  reads: string[];
  /** Partitions in which it may put, delete or add. A write may be conditional on anything that it reads. */
  writes: string[];
  deletes?: string[];
  due?: boolean;
  decrypts: Binding["kind"][];
  encrypts?: Binding["kind"][];
  /** Listing dead letters receives them. Redriving also deletes them, and sends them back to their queues. */
  deadLetters?: "count" | "list" | "redrive";
  /** It reads the table's stream, which shows every write, and puts events on the bus. */
  publishes?: boolean;
  /** It calls clusters or web servers, so it runs in the VPC if there is one. */
  callsOut?: boolean;
}

// What `run` stores is in clusters#run, plans#NAME and secrets#NAME, beside the partitions of what was applied.

/** Read before any other use of the table, to check that it is not being migrated. */
const FORMAT = ["migration"];
/** A ClusterRollout is written together with its index entry, the state counts and its slot. */
const CLUSTER_ROLLOUTS = ["cluster#*", "roster#*", "upgrade#*"];
/** What a ClusterContext is loaded from. */
const CLUSTER_CONTEXT = [...FORMAT, "upgrades", "upgrade#*", "clusters*", "cluster#*", "identities", "calendars"];
const ROLLOUTS = [...CLUSTER_CONTEXT, "support", "roster#*"];
/** Any handler may have to record a message loop. */
const AUDIT = ["events", "runaways"];

/** Storing a revision takes it off the sweep's list of unused ones. */
const REVISIONS = ["revisions", "pruning"];

/** A cluster's record, which has the summary of its nodes, and the list of them. */
const INVENTORY = ["clusters*", "nodes*"];

/** The agents' presence records, and the calls that wait for them. */
const AGENTS = ["agents", "agent#*"];

/** What an apply stores, and the journal of a large one. */
const APPLIED = ["applies", "calendars", "plans*", "secrets*", "clusters*", "upgrades", "upgrade#*"];

const VIEWED = [...ROLLOUTS, "analyses", "nodes*", "plans*", "revisions", "events", "agents"];
/** `abort` and `approve` first resolve the channel of an Upgrade that has just been applied. */
const STEERED = ["upgrades", "settings", "channels", ...REVISIONS, "events", "orders", ...CLUSTER_ROLLOUTS];
/** What those commands read. */
const CONSULTED = [...VIEWED, "settings", "channels", "pruning", "secrets*", "urls", "orders"];

export const ACCESS: Record<FunctionName, Access> = {
  "resolve-channel": {
    reads: [...FORMAT, "upgrades", "upgrade#*", "plans*", ...REVISIONS, "secrets*", "channels", "urls", "clusters*"],
    writes: ["upgrades", "upgrade#*", ...REVISIONS, "channels", ...AUDIT],
    decrypts: ["source-url"],
    callsOut: true,
  },
  "advance-rollout": {
    reads: ROLLOUTS,
    writes: [...CLUSTER_ROLLOUTS, ...AUDIT],
    decrypts: [],
  },
  "plan-cluster": {
    reads: [...CLUSTER_CONTEXT, "nodes*", ...REVISIONS, "urls", ...AGENTS],
    writes: [...CLUSTER_ROLLOUTS, ...INVENTORY, "identities", ...REVISIONS, "agent#*", ...AUDIT],
    decrypts: ["credential", "source-url"],
    encrypts: ["call"],
    callsOut: true,
  },
  "step-cluster": {
    reads: [...CLUSTER_CONTEXT, "nodes*", "revisions", "secrets*", "urls", ...AGENTS],
    writes: [...CLUSTER_ROLLOUTS, ...INVENTORY, "agent#*", ...AUDIT],
    decrypts: ["credential", "secret", "source-url", "check-url"],
    encrypts: ["call"],
    callsOut: true,
  },
  "observe-cluster": {
    reads: [...CLUSTER_CONTEXT, "nodes*", ...AGENTS],
    writes: [...CLUSTER_ROLLOUTS, ...INVENTORY, "identities", ...AGENTS, ...AUDIT],
    decrypts: ["credential"],
    callsOut: true,
  },
  notify: {
    // An alert lasts for as long as the rollout's and the clusters' records show its trouble.
    reads: [...FORMAT, "upgrades", "clusters*", ...CLUSTER_ROLLOUTS, "secrets*", "urls", "receivers"],
    writes: ["upgrade#*", "receivers", ...AUDIT],
    decrypts: ["secret", "webhook-url"],
    callsOut: true,
  },
  "analyse-rollout": {
    reads: [...VIEWED, "channels", "settings"],
    writes: ["analyses", ...AUDIT],
    decrypts: [],
  },
  "finish-apply": {
    reads: [...FORMAT, ...APPLIED, "settings", "cluster#*", "identities"],
    writes: [...APPLIED, ...AUDIT],
    decrypts: ["apply", "secret"],
    encrypts: ["secret"],
  },
  sweep: {
    reads: [
      ...FORMAT,
      "settings",
      "upgrades",
      "plans*",
      "clusters*",
      "applies",
      "analyses",
      "secrets#*",
      "channels",
      "urls",
      ...REVISIONS,
      ...CLUSTER_ROLLOUTS,
      ...AUDIT,
    ],
    writes: [...CLUSTER_ROLLOUTS, "pruning", ...AUDIT],
    deletes: ["analyses", "secrets#*", "revisions", "channels", "urls"],
    due: true,
    deadLetters: "count",
    decrypts: [],
  },
  "cluster-events": { reads: [], writes: [], decrypts: [] },
  "publish-events": { reads: [], writes: [], decrypts: [], publishes: true },
  // A table that has no record of its key can only be tested by opening something in it.
  "prepare-table": {
    reads: [...FORMAT, "settings", "applies", "upgrades", "clusters*", "cluster#*", "secrets*", "urls", "agents"],
    writes: [],
    decrypts: ["credential", "secret", ...URL_KINDS],
  },
  // Open to the internet. It can read no credential and no stored Secret, and change no cluster's record.
  agent: {
    reads: [...FORMAT, "clusters", "upgrades", ...AGENTS],
    writes: AGENTS,
    decrypts: ["call"],
  },
  // `diff` needs to know which Secrets exist, the channels' stored answers, and of `pause --all`.
  "api-viewer": {
    reads: [...VIEWED, "secrets", "channels", "settings"],
    writes: [],
    decrypts: [],
    deadLetters: "list",
  },
  "api-operator": {
    reads: CONSULTED,
    // A hold is on the cluster's record.
    writes: [...STEERED, "clusters"],
    decrypts: ["source-url"],
    deadLetters: "redrive",
    callsOut: true,
  },
  "api-admin": {
    // Tokens authenticate nobody on AWS, but a restore copies them, and `import` lists them to test its role.
    reads: [...CONSULTED, "tokens", "applies", "agent#*"],
    writes: [
      ...STEERED,
      ...FORMAT,
      "calendars",
      "support",
      "plans*",
      "secrets*",
      "urls",
      ...INVENTORY,
      "identities",
      "tokens",
      "applies",
      ...AGENTS,
    ],
    // A preview runs the Upgrade's checks, which may log in with a Secret.
    decrypts: ["credential", "secret", "apply", ...URL_KINDS],
    encrypts: ["credential", "secret", "apply", "call", ...URL_KINDS],
    deadLetters: "redrive",
    callsOut: true,
  },
};

function isApi(name: FunctionName): name is `api-${Role}` {
  return name.startsWith("api-");
}

export function sendsOf(name: FunctionName): QueueName[] {
  return name === "api-viewer" ? [] : PIPELINE[isApi(name) ? "api" : name].sends;
}

/** The queues that IAM lets it send to. A redrive may go to any. */
export function writableQueues(name: FunctionName): QueueName[] {
  return ACCESS[name].deadLetters === "redrive" ? QUEUE_NAMES : sendsOf(name);
}

/** The queues whose URLs it needs: its own, and those that it may send to. */
export function queuesOf(name: FunctionName): QueueName[] {
  return QUEUE_NAMES.filter((queue) => queue === name || writableQueues(name).includes(queue));
}
