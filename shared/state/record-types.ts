import * as z from "zod";
import type { Key } from "../adapters/store.ts";
import { digestOf } from "../data/digest.ts";
import { reasonSchema } from "../model/reasons.ts";
import { callSchema, presenceSchema, replyPartSchema } from "../model/records/agent.ts";
import { alertId, alertingSchema, alertSchema } from "../model/records/alert.ts";
import { analysisSchema } from "../model/records/analysis.ts";
import { calendarRecordSchema } from "../model/records/calendar-record.ts";
import {
  clusterLockSchema,
  clusterRecordSchema,
  credentialRecordSchema,
  identitySchema,
} from "../model/records/cluster-record.ts";
import { clusterRolloutSchema, clusterStateSchema } from "../model/records/cluster-rollout.ts";
import { deliveryId, deliverySchema, eventSchema, receiverPaceSchema } from "../model/records/event.ts";
import { journalPartSchema, journalSchema } from "../model/records/journal.ts";
import { nodeInventorySchema } from "../model/records/node-inventory.ts";
import { bucketOf, nodeTaskSchema } from "../model/records/node-task.ts";
import {
  planRecordSchema,
  pruningSchema,
  revisionSchema,
  secretRecordSchema,
  urlRecordSchema,
} from "../model/records/plan-record.ts";
import { rolloutSchema } from "../model/records/rollout.ts";
import { endedSessionSchema, tokenSchema } from "../model/records/token.ts";
import {
  channelSchema,
  resolutionSchema,
  settingsSchema,
  upgradeRecordSchema,
} from "../model/records/upgrade-record.ts";
import { supportTableSchema } from "../model/support.ts";
import { keys, ranges } from "./keys.ts";
import type { RecordType } from "./table.ts";

function recordType<T>(schema: z.ZodType<T>, key: (record: T) => Key): RecordType<T> {
  return { schema, key };
}

export const SETTINGS = recordType(settingsSchema, keys.settings);
export const SUPPORT = recordType(z.object({ table: supportTableSchema }), keys.support);
export const PLAN = recordType(planRecordSchema, (r) => keys.plan(r.resource.metadata.name, r.run));
export const CALENDAR = recordType(calendarRecordSchema, (r) => keys.calendar(r.resource.metadata.name));
export const REVISION = recordType(revisionSchema, (r) => keys.revision(r.digest));
export const SECRET = recordType(secretRecordSchema, (r) => keys.secret(r.namespace, r.name, r.run));
export const CREDENTIAL = recordType(credentialRecordSchema, (r) => keys.credential(r.cluster, r.fromRun));
export const IDENTITY = recordType(identitySchema, (r) => keys.identity(r.uid, r.fromRun));
export const NODE_INVENTORY = recordType(nodeInventorySchema, (r) => keys.nodeInventory(r.cluster, r.part, r.fromRun));
export const CLUSTER_LOCK = recordType(clusterLockSchema, (r) => keys.clusterLock(r.cluster));
export const TOKEN = recordType(tokenSchema, (r) => keys.token(r.name));
export const SEALED_URL = recordType(urlRecordSchema, (r) => keys.url(r.id));
export const PRUNING = recordType(pruningSchema, keys.pruning);
export const ENDED_SESSION = recordType(endedSessionSchema, (r) => keys.endedSession(r.id));
export const PRESENCE = recordType(presenceSchema, (r) => keys.presence(r.cluster));
export const CALL = recordType(callSchema, (r) => keys.call(r.cluster, r.id));
export const REPLY_PART = recordType(replyPartSchema, (r) => keys.replyPart(r.cluster, r.call, r.index));
export const EVENT = recordType(eventSchema, (r) => keys.event(r.at, r.id));
export const RECEIVER_PACE = recordType(receiverPaceSchema, (r) => keys.receiverPace(r.id));
export const UPGRADE = recordType(upgradeRecordSchema, (r) => keys.upgrade(r.resource.metadata.name));
export const ANALYSIS = recordType(analysisSchema, (r) => keys.analysis(r.upgrade));
export const CHANNEL = recordType(channelSchema, ({ url, clusterId }) =>
  keys.channel(digestOf(clusterId === undefined ? url : [url, clusterId], 32)),
);
export const TASK = recordType(nodeTaskSchema, (task) => {
  const { partition, prefix } = ranges.tasks(task.upgrade, task.cluster, bucketOf(task));
  return { partition, sort: `${prefix}${task.rank}#${task.node} ${task.plan}` };
});

// These have a `due` time. `messageForDueKey` says which handler is woken then.
export const JOURNAL = recordType(journalSchema, keys.journal);
export const JOURNAL_PART = recordType(journalPartSchema, (r) => keys.journalPart(r.id, r.index));
export const RESOLUTION = recordType(resolutionSchema, (r) => keys.resolution(r.upgrade));
export const ROLLOUT = recordType(rolloutSchema, (r) => keys.rollout(r.upgrade, r.number));
export const DELIVERY = recordType(deliverySchema, (r) => keys.delivery(r.upgrade, deliveryId(r)));
export const ALERT = recordType(alertSchema, (r) => keys.alert(r.upgrade, alertId(r)));
export const ALERTING = recordType(alertingSchema, (r) => keys.alerting(r.upgrade));
export const CLUSTER = recordType(clusterRecordSchema, (r) => keys.cluster(r.name, r.fromRun));
export const CLUSTER_ROLLOUT = recordType(clusterRolloutSchema, (r) => keys.clusterRollout(r.upgrade, r.cluster));

/** A message that was dropped because it kept looping. `sweep` does not send it again before `until`. */
export const RUNAWAY = recordType(z.object({ message: z.string(), until: z.number() }), (r) => keys.runaway(r.message));

const stateIndexEntrySchema = z.object({
  upgrade: z.string(),
  rollout: z.number(),
  standing: clusterStateSchema,
  stage: z.string(),
  cluster: z.string(),
  /** Set for a failed, blocked or held cluster, so that problems can be grouped without reading each cluster's record. */
  reason: reasonSchema.optional(),
  /** It may have a cordoned node that no failure reports. */
  mayHaveCordons: z.literal(true).optional(),
  /** A node had started by the time that it entered this state. */
  begun: z.boolean().optional(),
});
export type StateIndexEntry = z.infer<typeof stateIndexEntrySchema>;

/** Indexes a rollout's clusters by state and stage, so that finding the next one never reads the whole fleet. */
export const STATE_INDEX = recordType(stateIndexEntrySchema, (entry) => {
  const { partition, prefix } = ranges.stateIndex(entry.upgrade, entry.rollout, entry.standing, entry.stage);
  return { partition, sort: `${prefix}${entry.cluster}` };
});
