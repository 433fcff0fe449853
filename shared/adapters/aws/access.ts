import { QUEUE_NAMES, type QueueName } from "../../model/messages.ts";
import { type Binding, URL_KINDS } from "../vault.ts";
import type { FunctionName } from "./functions.ts";

/** All that one function may do, beside taking messages from its own queue. Its IAM policy is made from this. */
export interface Access {
  /** Partitions of the table. A `*` at the end stands for any rest. */
  reads: string[];
  /** Those in which it may put, delete or add. It may make a write conditional on whatever it reads. */
  writes: string[];
  /** Those from which it may only delete. */
  deletes?: string[];
  /** It reads the index of what is due. */
  due?: boolean;
  sends: QueueName[];
  decrypts: Binding["kind"][];
  encrypts?: Binding["kind"][];
  /** Listing them receives them. To redrive also deletes them, and sends them to their queues. */
  deadLetters?: "list" | "redrive";
  /** It calls clusters or web servers, so it runs in the VPC if there is one. */
  callsOut?: boolean;
}

// What `run` stores is in clusters#run, plans#NAME and secrets#NAME, beside the standing partitions.

/** Whoever uses the table first makes sure that it is not being migrated. */
const FORMAT = ["migration"];
/** A cluster's place in a rollout is written together with its roster entry, tally and slot. */
const MEMBERS = ["cluster#*", "roster#*", "upgrade#*"];
/** What it takes to know where one cluster stands in a rollout. */
const SITUATION = [...FORMAT, "upgrades", "upgrade#*", "clusters*", "cluster#*", "identities"];
const ROLLOUTS = [...SITUATION, "roster#*"];
/** Any handler may have to record that it ran away. */
const TRAIL = ["events", "runaways"];

/** Whoever stores a revision takes it off the sweep's list of unused ones. */
const REVISIONS = ["revisions", "pruning"];

/** Calls to agents are left in the second. */
const AGENTS = ["agents", "agent#*"];

/** What an apply stores, and the journal of a large one. */
const APPLIED = ["applies", "plans*", "secrets*", "clusters*", "upgrades", "upgrade#*"];

const VIEWED = [...ROLLOUTS, "plans*", "revisions", "events", "agents"];
/** `abort` and `approve` first resolve the channel of an Upgrade that has just been applied. */
const STEERED = ["upgrades", "settings", "channels", ...REVISIONS, "events", ...MEMBERS];

export const ACCESS: Record<FunctionName, Access> = {
  "resolve-channel": {
    reads: [...FORMAT, "upgrades", "upgrade#*", "plans*", ...REVISIONS, "secrets*", "channels", "urls", "clusters*"],
    writes: ["upgrades", "upgrade#*", ...REVISIONS, "channels", ...TRAIL],
    sends: ["resolve-channel", "advance-rollout", "notify"],
    decrypts: ["source-url"],
    callsOut: true,
  },
  "advance-rollout": {
    reads: ROLLOUTS,
    writes: [...MEMBERS, ...TRAIL],
    sends: ["resolve-channel", "advance-rollout", "step-cluster", "observe-cluster", "notify"],
    decrypts: [],
  },
  "plan-cluster": {
    reads: [...SITUATION, ...REVISIONS, "urls", ...AGENTS],
    writes: [...MEMBERS, "clusters*", "identities", ...REVISIONS, "agent#*", ...TRAIL],
    sends: ["resolve-channel", "advance-rollout", "step-cluster", "observe-cluster", "notify"],
    decrypts: ["credential", "source-url"],
    encrypts: ["call"],
    callsOut: true,
  },
  "step-cluster": {
    reads: [...SITUATION, "revisions", "secrets*", "urls", ...AGENTS],
    writes: [...MEMBERS, "agent#*", ...TRAIL],
    sends: ["advance-rollout", "plan-cluster", "step-cluster", "observe-cluster", "notify"],
    decrypts: ["credential", "secret", "source-url", "check-url"],
    encrypts: ["call"],
    callsOut: true,
  },
  "observe-cluster": {
    reads: [...SITUATION, ...AGENTS],
    writes: [...MEMBERS, "clusters*", "identities", ...AGENTS, ...TRAIL],
    sends: ["advance-rollout", "step-cluster", "observe-cluster", "notify"],
    decrypts: ["credential"],
    callsOut: true,
  },
  notify: {
    reads: [...FORMAT, "upgrades", "upgrade#*", "secrets*", "urls"],
    writes: ["upgrade#*", ...TRAIL],
    sends: ["notify"],
    decrypts: ["secret", "webhook-url"],
    callsOut: true,
  },
  "finish-apply": {
    reads: [...FORMAT, ...APPLIED, "settings", "cluster#*", "identities"],
    writes: [...APPLIED, ...TRAIL],
    sends: ["finish-apply", "resolve-channel", "advance-rollout", "observe-cluster"],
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
      "secrets#*",
      "channels",
      "urls",
      ...REVISIONS,
      ...MEMBERS,
      ...TRAIL,
    ],
    writes: [...MEMBERS, "pruning", ...TRAIL],
    deletes: ["secrets#*", "revisions", "channels", "urls"],
    due: true,
    sends: ["resolve-channel", "advance-rollout", "step-cluster", "observe-cluster", "notify", "finish-apply", "sweep"],
    decrypts: [],
  },
  "cluster-events": { reads: [], writes: [], sends: ["observe-cluster"], decrypts: [] },
  // Open to the internet. It can read no credential and no stored Secret, and change no cluster's record.
  agent: {
    reads: [...FORMAT, "clusters", "upgrades", ...AGENTS],
    writes: AGENTS,
    sends: ["observe-cluster"],
    decrypts: ["call"],
  },
  "api-viewer": { reads: VIEWED, writes: [], sends: [], decrypts: [], deadLetters: "list" },
  "api-operator": {
    reads: [...VIEWED, "settings", "channels", "pruning", "secrets*", "urls"],
    writes: STEERED,
    sends: QUEUE_NAMES,
    decrypts: ["source-url"],
    deadLetters: "redrive",
    callsOut: true,
  },
  "api-admin": {
    // No token opens the door here, but a restore brings them along, and `import` lists them to try its role.
    reads: [...VIEWED, "settings", "channels", "pruning", "secrets*", "urls", "tokens", "applies", "agent#*"],
    writes: [
      ...STEERED,
      ...FORMAT,
      "plans*",
      "secrets*",
      "urls",
      "clusters*",
      "identities",
      "tokens",
      "applies",
      ...AGENTS,
    ],
    sends: QUEUE_NAMES,
    // A preview runs the Upgrade's checks, which may log in with a Secret.
    decrypts: ["credential", "secret", "apply", ...URL_KINDS],
    encrypts: ["credential", "secret", "apply", "call", ...URL_KINDS],
    deadLetters: "redrive",
    callsOut: true,
  },
};

/** The queues whose addresses a function needs: its own, and those that it sends to. */
export function queuesOf(name: FunctionName): QueueName[] {
  return QUEUE_NAMES.filter((queue) => queue === name || ACCESS[name].sends.includes(queue));
}
