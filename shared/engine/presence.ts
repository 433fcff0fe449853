import type { AccessReason } from "../errors.ts";
import { MAX_POLL_INTERVAL_MS, type Poll, PROTOCOL } from "../model/agent/protocol.ts";
import type { Presence } from "../model/records/agent.ts";
import type { ClusterRecord } from "../model/records/cluster-record.ts";
import { VERSION } from "../product.ts";
import { excerpt } from "../text/wording.ts";
import { isoTime, SECOND } from "../time/clock.ts";

/** Longer than any wait between two looks at a node in progress. */
const ATTENTIVE_MS = 45 * SECOND;
const GRACE_MS = 30 * SECOND;
/** How far a record may lag behind, so that a busy agent's visits are not each a write. */
const COARSE_MS = 15 * SECOND;
const LOOKS_APART_MS = 5 * SECOND;
/** A call is also missed when a slow link is full, and each look would fill it further. */
const LOOKS_AFTER_MISS_MS = 30 * SECOND;
const LEAST_DOZE_MS = 2 * SECOND;

export const SEE_ITS_LOG = "See its log: kubectl -n kube-system logs deploy/fleetroll-agent";

const UPDATE_IT = "To update it, build this version's image, and apply: fleetroll manifest --agent --image IMAGE";

export function agentCannot(cluster: string, what: string): string {
  return `The agent of cluster ${cluster} is of an older release, which cannot ${what}. ${UPDATE_IT}`;
}

export function olderAgentWarning(cluster: string): string {
  return `The agent of cluster ${cluster} is of an older release. Health checks work through it, but read every pod each time, and see less of workloads, volumes, other tools and the settings that a release removes. ${UPDATE_IT}`;
}

/** Nothing, while the agent comes when it is expected. */
export function whyAway(
  { name, agent }: ClusterRecord,
  presence: Presence | undefined,
  now: number,
): { reason: AccessReason; message: string } | undefined {
  const subject = `The agent of cluster ${name}`;
  if (!agent) return undefined;
  if (!agent.hash)
    return {
      reason: "Unauthorized",
      message: `${subject} has had its token revoked. For a new one: fleetroll import ${name} --agent`,
    };
  if (presence && now < presence.silentAt) return undefined;
  if (!presence)
    return {
      reason: "Unreachable",
      message: `${subject} has not called this pipeline yet. To install it: fleetroll manifest --agent`,
    };
  const message =
    presence.problem && now < presence.heardAt + 4 * MAX_POLL_INTERVAL_MS
      ? `${subject} calls, but cannot work. ${presence.problem}`
      : `${subject} was last heard from at ${isoTime(presence.heardAt)}. Check its way to this pipeline. ${SEE_ITS_LOG}`;
  return { reason: "Unreachable", message };
}

/** Why this agent must never be given a call. */
export function whyUnfit(cluster: ClusterRecord, presence: Presence | undefined, visit: Poll): string | undefined {
  if (visit.protocol !== PROTOCOL) {
    const older = visit.protocol < PROTOCOL ? "agent" : "pipeline";
    return `The agent (${visit.version}) speaks protocol ${visit.protocol}, and the pipeline (${VERSION}) speaks ${PROTOCOL}. Upgrade the ${older}.`;
  }
  const known = cluster.uid ?? presence?.uid;
  if (known === undefined || visit.uid === undefined || visit.uid === known) return undefined;
  return `This agent runs in another cluster than ${cluster.name} (its kube-system has another UID). Each cluster needs a name and a token of its own. If it was rebuilt, import it anew after: fleetroll delete cluster ${cluster.name}`;
}

/** After the visit of one that cannot work. Nothing to write while another does, or if that is no news. */
export function afterVainVisit(
  cluster: string,
  before: Presence | undefined,
  visit: Poll,
  why: string | undefined,
  now: number,
): Presence | undefined {
  if (before && (now < before.silentAt || now < before.heardAt + COARSE_MS)) return undefined;
  const problem = why ?? `It cannot read its cluster: ${excerpt(visit.problem ?? "it does not say why")}.`;
  return { silentAt: 0, busyAt: 0, ...before, cluster, version: visit.version, heardAt: now, problem };
}

export interface Arrival {
  cluster: string;
  visit: Poll;
  /** It has work, or has brought some. */
  busy: boolean;
  /** The cluster should be looked at. */
  news: boolean;
  /** For how long its request can be held. */
  holdFor(attentive: boolean): number;
}

export interface Stay {
  holdMs: number;
  againInMs?: number;
  /** Absent if the stored one will do. */
  presence?: Presence;
  lookInMs?: number;
}

/** An agent's request is held while work is likely. Otherwise it dozes, for longer the longer nothing has happened. */
export function stayOf(
  { cluster, visit, busy, news, holdFor }: Arrival,
  before: Presence | undefined,
  now: number,
): Stay {
  const busyAt = busy || !before ? now : before.busyAt;
  const holdMs = visit.brief ? 0 : holdFor(now < busyAt + ATTENTIVE_MS);
  const dozes = !visit.brief && holdMs === 0;
  const againInMs = dozes
    ? Math.min(MAX_POLL_INTERVAL_MS, Math.max(LEAST_DOZE_MS, Math.round((now - busyAt) / 2)))
    : undefined;
  const looked = before?.lookAt ?? 0;
  const apartMs = visit.changed ? LOOKS_APART_MS : LOOKS_AFTER_MISS_MS;
  // One that is still to come covers this news too.
  const lookAt = news && looked <= now ? Math.max(now, looked + apartMs) : undefined;
  const silentAt = now + (againInMs ?? holdMs) + GRACE_MS;
  const wakesAt = visit.brief ? before?.wakesAt : againInMs && now + againInMs;
  const current =
    before !== undefined &&
    before.problem === undefined &&
    before.level === visit.level &&
    lookAt === undefined &&
    (wakesAt === undefined) === (before.wakesAt === undefined) &&
    (wakesAt ?? 0) < (before.wakesAt ?? 0) + SECOND &&
    Math.max(now - before.heardAt, busyAt - before.busyAt, silentAt - before.silentAt) < COARSE_MS;
  const presence: Presence = {
    ...{ cluster, version: visit.version, level: visit.level, uid: visit.uid, heardAt: now, wakesAt, busyAt },
    silentAt: visit.brief ? Math.max(silentAt, before?.silentAt ?? 0) : silentAt,
    lookAt: lookAt ?? before?.lookAt,
  };
  return {
    holdMs,
    againInMs,
    presence: current ? undefined : presence,
    lookInMs: lookAt === undefined ? undefined : lookAt - now,
  };
}
