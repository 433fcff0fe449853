import * as z from "zod";
import * as kinds from "../record-types.ts";
import type { RecordType } from "../table.ts";

/** The kinds of record in a backup, by the names that they have in the file. */
const RECORD_TYPES = {
  settings: kinds.SETTINGS,
  support: kinds.SUPPORT,
  plan: kinds.PLAN,
  calendar: kinds.CALENDAR,
  revision: kinds.REVISION,
  secret: kinds.SECRET,
  channel: kinds.CHANNEL,
  url: kinds.SEALED_URL,
  upgrade: kinds.UPGRADE,
  resolution: kinds.RESOLUTION,
  rollout: kinds.ROLLOUT,
  delivery: kinds.DELIVERY,
  alert: kinds.ALERT,
  alerting: kinds.ALERTING,
  token: kinds.TOKEN,
  endedSession: kinds.ENDED_SESSION,
  cluster: kinds.CLUSTER,
  nodes: kinds.NODE_INVENTORY,
  identity: kinds.IDENTITY,
  credential: kinds.CREDENTIAL,
  member: kinds.CLUSTER_ROLLOUT,
  task: kinds.TASK,
  event: kinds.EVENT,
};

export type KindName = keyof typeof RECORD_TYPES;
export type RecordOf<Name extends KindName> = z.output<(typeof RECORD_TYPES)[Name]["schema"]>;
export type BackupRecord<Name extends KindName = KindName> = { [N in Name]: { kind: N; record: RecordOf<N> } }[Name];
export const KINDS: { [Name in KindName]: RecordType<RecordOf<Name>> } = RECORD_TYPES;

/** A rollout's counts of clusters. For an older rollout they cannot be derived. */
export const stateCountsSchema = z.object({
  upgrade: z.string(),
  rollout: z.number(),
  counts: z.record(z.string(), z.number()),
});
export type SavedStateCounts = z.infer<typeof stateCountsSchema>;
