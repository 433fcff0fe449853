import type { Key } from "../adapters/store.ts";
import type { Message } from "../model/messages.ts";
import type { ClusterState } from "../model/records/cluster-rollout.ts";
import { BUCKETS, type Bucket } from "../model/records/node-task.ts";

// Where each record is stored. No name can contain "#". Stored keys never change, so some keep older words: `member`
// for a ClusterRollout, `claim` for the cluster lock, `tally` for the state counts and `roster` for the state index.

export interface Range {
  partition: string;
  prefix: string;
}

function padded(number: number, width: number): string {
  return String(number).padStart(width, "0");
}

/** A `run` has its own partitions, so code that reads the fleet's never sees its records. */
function ownedBy(partition: string, run: string | undefined): string {
  return run === undefined ? partition : `${partition}#${run}`;
}

const RUN_CLUSTERS = "clusters#run";

export const keys = {
  settings: (): Key => ({ partition: "settings", sort: "pipeline" }),
  support: (): Key => ({ partition: "support", sort: "table" }),
  journal: (): Key => ({ partition: "applies", sort: "journal" }),
  journalPart: (id: string, index: number): Key => ({ partition: "applies", sort: `part#${id}#${padded(index, 4)}` }),
  plan: (name: string, run?: string): Key => ({ partition: ownedBy("plans", run), sort: name }),
  calendar: (name: string): Key => ({ partition: "calendars", sort: name }),
  revision: (digest: string): Key => ({ partition: "revisions", sort: digest }),
  secret: (namespace: string, name: string, run?: string): Key => ({
    partition: ownedBy("secrets", run),
    sort: `${name}#${namespace}`,
  }),
  channel: (digest: string): Key => ({ partition: "channels", sort: digest }),
  upgrade: (name: string): Key => ({ partition: "upgrades", sort: name }),
  url: (id: string): Key => ({ partition: "urls", sort: id }),
  pruning: (): Key => ({ partition: "pruning", sort: "revisions" }),
  resolution: (upgrade: string): Key => ({ partition: `upgrade#${upgrade}`, sort: "resolution" }),
  rollout: (upgrade: string, number: number): Key => ({
    partition: `upgrade#${upgrade}`,
    sort: `rollout#${padded(number, 8)}`,
  }),
  analysis: (upgrade: string): Key => ({ partition: "analyses", sort: upgrade }),
  stateCounts: (upgrade: string, number: number): Key => ({ partition: `upgrade#${upgrade}`, sort: `tally#${number}` }),
  slots: (upgrade: string, pool: string): Key => ({ partition: `upgrade#${upgrade}`, sort: `slots#${pool}` }),
  selection: (upgrade: string, number: number, command: string, index: number): Key => ({
    partition: ranges.selections(upgrade, number).partition,
    sort: `${command}#${padded(index, 4)}`,
  }),
  delivery: (upgrade: string, id: string): Key => ({ partition: `upgrade#${upgrade}`, sort: `delivery#${id}` }),
  alert: (upgrade: string, id: string): Key => ({ partition: `upgrade#${upgrade}`, sort: `alert#${id}` }),
  alerting: (upgrade: string): Key => ({ partition: `upgrade#${upgrade}`, sort: "alerting" }),
  receiverPace: (id: string): Key => ({ partition: "receivers", sort: id }),
  token: (name: string): Key => ({ partition: "tokens", sort: name }),
  endedSession: (id: string): Key => ({ partition: "sessions", sort: id }),
  cluster: (name: string, fromRun?: boolean): Key => ({ partition: fromRun ? RUN_CLUSTERS : "clusters", sort: name }),
  nodeInventory: (cluster: string, part: number, fromRun?: boolean): Key => {
    const { partition, prefix } = ranges.nodeInventory(fromRun, cluster);
    return { partition, sort: `${prefix}${padded(part, 2)}` };
  },
  identity: (uid: string, fromRun?: boolean): Key => ({ partition: "identities", sort: fromRun ? `run#${uid}` : uid }),
  credential: (cluster: string, fromRun?: boolean): Key => ({
    partition: `cluster#${cluster}`,
    sort: fromRun ? "credential#run" : "credential",
  }),
  clusterLock: (cluster: string): Key => ({ partition: `cluster#${cluster}`, sort: "claim" }),
  clusterRollout: (upgrade: string, cluster: string): Key => ({
    partition: `cluster#${cluster}`,
    sort: `member#${upgrade}`,
  }),
  presence: (cluster: string): Key => ({ partition: "agents", sort: cluster }),
  call: (cluster: string, id: string): Key => ({ partition: `agent#${cluster}`, sort: `call#${id}` }),
  replyPart: (cluster: string, call: string, index: number): Key => ({
    partition: `agent#${cluster}`,
    sort: `part#${call}#${padded(index, 2)}`,
  }),
  runaway: (message: string): Key => ({ partition: "runaways", sort: message }),
  event: (at: number, id: string): Key => ({ partition: "events", sort: `${padded(at, 15)}#${id}` }),
};

function whole(partition: string): Range {
  return { partition, prefix: "" };
}

/** Part of stored keys, so they never change. `status` lists clusters in this order: the worst first. */
const STATE_SORT_KEYS: Record<ClusterState, string> = {
  failed: "00",
  ailing: "01",
  blocked: "02",
  unreachable: "03",
  running: "04",
  halted: "05",
  ready: "06",
  looking: "07",
  rechecking: "08",
  waiting: "09",
  held: "09a",
  unmatched: "10",
  skipped: "11",
  succeeded: "12",
};

export const ranges = {
  plans: whole("plans"),
  calendars: whole("calendars"),
  revisions: whole("revisions"),
  upgrades: whole("upgrades"),
  clusters: whole("clusters"),
  runClusters: whole(RUN_CLUSTERS),
  /** "#" sorts before every character of a name, so these are in the order of the clusters. */
  nodeInventory: (fromRun?: boolean, cluster?: string): Range => ({
    partition: fromRun ? "nodes#run" : "nodes",
    prefix: cluster === undefined ? "" : `${cluster}#`,
  }),
  runPlans: (run: string): Range => whole(ownedBy("plans", run)),
  events: whole("events"),
  tokens: whole("tokens"),
  channels: whole("channels"),
  urls: whole("urls"),
  deliveries: (upgrade: string, batch?: string): Range => ({
    partition: `upgrade#${upgrade}`,
    prefix: `delivery#${batch === undefined ? "" : `${batch}-`}`,
  }),
  alerts: (upgrade: string): Range => ({ partition: `upgrade#${upgrade}`, prefix: "alert#" }),
  endedSessions: whole("sessions"),
  runaways: whole("runaways"),
  journalParts: (id?: string): Range => ({ partition: "applies", prefix: `part#${id === undefined ? "" : `${id}#`}` }),
  presences: whole("agents"),
  calls: (cluster: string): Range => ({ partition: `agent#${cluster}`, prefix: "call#" }),
  replyParts: (cluster: string, call: string): Range => ({ partition: `agent#${cluster}`, prefix: `part#${call}#` }),
  /** In every namespace. */
  secrets: (name?: string, run?: string): Range => ({
    partition: ownedBy("secrets", run),
    prefix: name === undefined ? "" : `${name}#`,
  }),
  rollouts: (upgrade: string): Range => ({ partition: `upgrade#${upgrade}`, prefix: "rollout#" }),
  clusterRollouts: (cluster: string): Range => ({ partition: `cluster#${cluster}`, prefix: "member#" }),
  /** For every Upgrade. */
  allTasks: (cluster: string): Range => ({ partition: `cluster#${cluster}`, prefix: "task#" }),
  tasks: (upgrade: string, cluster: string, bucket?: Bucket): Range => ({
    partition: `cluster#${cluster}`,
    prefix: `task#${upgrade}#${bucket ? `${BUCKETS.indexOf(bucket)}#` : ""}`,
  }),
  selections: (upgrade: string, rollout: number): Range => whole(`roster#${upgrade}#${rollout}#commands`),
  stateIndex: (upgrade: string, rollout: number, standing?: ClusterState, stage?: string): Range => ({
    partition: `roster#${upgrade}#${rollout}`,
    prefix: standing ? `${STATE_SORT_KEYS[standing]}#${stage === undefined ? "" : `${stage}#`}` : "",
  }),
};

export function messageForDueKey({ partition, sort }: Key): Message | undefined {
  const [owner, name = ""] = partition.split("#");
  const [kind, detail = ""] = sort.split("#");
  if (partition === "applies") return { type: "finish-apply" };
  if (partition === "clusters") return { type: "observe-cluster", cluster: sort };
  if (partition === RUN_CLUSTERS) return { type: "observe-cluster", cluster: sort, fromRun: true };
  if (owner === "cluster" && kind === "member") return { type: "step-cluster", upgrade: detail, cluster: name };
  if (owner === "upgrade" && kind === "resolution") return { type: "resolve-channel", upgrade: name };
  if (owner === "upgrade" && kind === "rollout") return { type: "advance-rollout", upgrade: name };
  if (owner === "upgrade" && kind === "delivery") return { type: "notify", upgrade: name, delivery: detail };
  if (owner === "upgrade" && (kind === "alert" || kind === "alerting")) return { type: "notify", upgrade: name };
  return undefined;
}
