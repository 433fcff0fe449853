import * as z from "zod";
import { digestOf } from "../data/digest.ts";
import type { Message } from "../model/messages.ts";
import { reasonSchema } from "../model/reasons.ts";
import {
  type AgentCall,
  callSchema,
  type Presence,
  presenceSchema,
  type ReplyPart,
  replyPartSchema,
} from "../model/records/agent.ts";
import {
  type ClusterLock,
  type ClusterRecord,
  type CredentialRecord,
  clusterLockSchema,
  clusterRecordSchema,
  credentialRecordSchema,
  type Identity,
  identitySchema,
} from "../model/records/cluster-record.ts";
import { type ClusterRollout, clusterRolloutSchema, clusterStateSchema } from "../model/records/cluster-rollout.ts";
import { deliverySchema, type Event, type EventDelivery, eventSchema } from "../model/records/event.ts";
import { type Journal, type JournalPart, journalPartSchema, journalSchema } from "../model/records/journal.ts";
import { bucketOf, type NodeTask, nodeTaskSchema } from "../model/records/node-task.ts";
import {
  type PlanRecord,
  type Pruning,
  planRecordSchema,
  pruningSchema,
  type Revision,
  revisionSchema,
  type SecretRecord,
  secretRecordSchema,
  type UrlRecord,
  urlRecordSchema,
} from "../model/records/plan-record.ts";
import { type Rollout, rolloutSchema } from "../model/records/rollout.ts";
import { type EndedSession, endedSessionSchema, type Token, tokenSchema } from "../model/records/token.ts";
import {
  type Channel,
  channelSchema,
  type Resolution,
  resolutionSchema,
  type Settings,
  settingsSchema,
  type UpgradeRecord,
  upgradeRecordSchema,
} from "../model/records/upgrade-record.ts";
import { keys, ranges } from "./keys.ts";
import type { RecordType, Timer } from "./table.ts";

function timer(due: number | undefined, message: Message): Timer | undefined {
  return due === undefined ? undefined : { due, message };
}

export const SETTINGS: RecordType<Settings> = { schema: settingsSchema, key: keys.settings };
export const PLAN: RecordType<PlanRecord> = {
  schema: planRecordSchema,
  key: (r) => keys.plan(r.resource.metadata.name, r.run),
};
export const REVISION: RecordType<Revision> = { schema: revisionSchema, key: (r) => keys.revision(r.digest) };
export const SECRET: RecordType<SecretRecord> = {
  schema: secretRecordSchema,
  key: (r) => keys.secret(r.namespace, r.name, r.run),
};
export const CHANNEL: RecordType<Channel> = {
  schema: channelSchema,
  key: ({ url, clusterId }) => keys.channel(digestOf(clusterId === undefined ? url : [url, clusterId], 32)),
};
export const CREDENTIAL: RecordType<CredentialRecord> = {
  schema: credentialRecordSchema,
  key: (r) => keys.credential(r.cluster, r.fromRun),
};
export const IDENTITY: RecordType<Identity> = { schema: identitySchema, key: (r) => keys.identity(r.uid, r.fromRun) };
export const CLUSTER_LOCK: RecordType<ClusterLock> = {
  schema: clusterLockSchema,
  key: (r) => keys.clusterLock(r.cluster),
};
export const TOKEN: RecordType<Token> = { schema: tokenSchema, key: (r) => keys.token(r.name) };
export const SEALED_URL: RecordType<UrlRecord> = { schema: urlRecordSchema, key: (r) => keys.url(r.id) };
export const PRUNING: RecordType<Pruning> = { schema: pruningSchema, key: keys.pruning };
export const ENDED_SESSION: RecordType<EndedSession> = {
  schema: endedSessionSchema,
  key: (r) => keys.endedSession(r.id),
};
export const PRESENCE: RecordType<Presence> = { schema: presenceSchema, key: (r) => keys.presence(r.cluster) };
export const CALL: RecordType<AgentCall> = { schema: callSchema, key: (r) => keys.call(r.cluster, r.id) };
export const REPLY_PART: RecordType<ReplyPart> = {
  schema: replyPartSchema,
  key: (r) => keys.replyPart(r.cluster, r.call, r.index),
};
export const EVENT: RecordType<Event> = { schema: eventSchema, key: (r) => keys.event(r.at, r.id) };

export const UPGRADE: RecordType<UpgradeRecord> = {
  schema: upgradeRecordSchema,
  key: (r) => keys.upgrade(r.resource.metadata.name),
};

export const JOURNAL: RecordType<Journal> = {
  schema: journalSchema,
  key: keys.journal,
  timer: ({ due }) => timer(due, { type: "finish-apply" }),
};

export const JOURNAL_PART: RecordType<JournalPart> = {
  schema: journalPartSchema,
  key: (r) => keys.journalPart(r.id, r.index),
  timer: ({ due }) => timer(due, { type: "finish-apply" }),
};

export const RESOLUTION: RecordType<Resolution> = {
  schema: resolutionSchema,
  key: (r) => keys.resolution(r.upgrade),
  timer: ({ due, upgrade }) => timer(due, { type: "resolve-channel", upgrade }),
};

export const ROLLOUT: RecordType<Rollout> = {
  schema: rolloutSchema,
  key: (r) => keys.rollout(r.upgrade, r.number),
  timer: ({ due, upgrade }) => timer(due, { type: "advance-rollout", upgrade }),
};

export const DELIVERY: RecordType<EventDelivery> = {
  schema: deliverySchema,
  key: (r) => keys.delivery(r.upgrade, r.event.id),
  timer: ({ due, upgrade, event }) => timer(due, { type: "notify", upgrade, delivery: event.id }),
};

export const CLUSTER: RecordType<ClusterRecord> = {
  schema: clusterRecordSchema,
  key: (r) => keys.cluster(r.name, r.fromRun),
  timer: ({ due, name, fromRun }) => timer(due, { type: "observe-cluster", cluster: name, fromRun }),
};

export const CLUSTER_ROLLOUT: RecordType<ClusterRollout> = {
  schema: clusterRolloutSchema,
  key: (r) => keys.clusterRollout(r.upgrade, r.cluster),
  timer: ({ due, upgrade, cluster }) => timer(due, { type: "step-cluster", upgrade, cluster }),
};

export const TASK: RecordType<NodeTask> = {
  schema: nodeTaskSchema,
  key(task) {
    const { partition, prefix } = ranges.tasks(task.upgrade, task.cluster, bucketOf(task));
    return { partition, sort: `${prefix}${task.rank}#${task.node} ${task.plan}` };
  },
};

const runawaySchema = z.object({ message: z.string(), until: z.number() });

/** A message that was dropped because it kept looping. `sweep` does not send it again before `until`. */
export const RUNAWAY: RecordType<z.infer<typeof runawaySchema>> = {
  schema: runawaySchema,
  key: (r) => keys.runaway(r.message),
};

const stateIndexEntrySchema = z.object({
  upgrade: z.string(),
  rollout: z.number(),
  standing: clusterStateSchema,
  stage: z.string(),
  cluster: z.string(),
  /**
   * Set for a failed or blocked cluster, so that a fleet's problems can be grouped without reading each cluster's
   * record.
   */
  reason: reasonSchema.optional(),
});
export type StateIndexEntry = z.infer<typeof stateIndexEntrySchema>;

/** Indexes a rollout's clusters by state and stage, so that finding the next one never reads the whole fleet. */
export const STATE_INDEX: RecordType<StateIndexEntry> = {
  schema: stateIndexEntrySchema,
  key(entry) {
    const { partition, prefix } = ranges.stateIndex(entry.upgrade, entry.rollout, entry.standing, entry.stage);
    return { partition, sort: `${prefix}${entry.cluster}` };
  },
};
