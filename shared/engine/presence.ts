// Tracks whether a cluster's agent is there, and tells it when to poll again.

import { sameData } from "../data/digest.ts";
import type { AccessReason } from "../errors.ts";
import { MAX_POLL_INTERVAL_MS, type Poll, PROTOCOL } from "../model/agent/protocol.ts";
import type { Presence } from "../model/records/agent.ts";
import type { ClusterRecord } from "../model/records/cluster-record.ts";
import { VERSION } from "../product.ts";
import { excerpt } from "../text/wording.ts";
import { SECOND } from "../time/clock.ts";
import { formatDuration } from "../time/duration.ts";
import { formatTime } from "../time/format-time.ts";

/** How long an agent counts as active after its last work. Longer than any wait between reads of a node in progress. */
const ACTIVE_MS = 45 * SECOND;
const GRACE_MS = 30 * SECOND;
/** How far the record may lag behind, so that not every poll of a busy agent is a write. */
const MAX_LAG_MS = 15 * SECOND;
const MIN_REFRESH_GAP_MS = 5 * SECOND;
/** A call is also missed when a slow connection is full, and each refresh would fill it further. */
const REFRESH_GAP_AFTER_MISS_MS = 30 * SECOND;
const MIN_POLL_INTERVAL_MS = 2 * SECOND;

/** Time limits grow with an agent's round trip up to this, and no further. */
export const MAX_ROUND_TRIP_MS = 12 * SECOND;
const NO_ROUND_TRIPS = [0, 0, 0];

/** The median of the last three calls, so that one late reply changes nothing. It is 0 for a link under a second. */
export function roundTripOf(presence: Presence | undefined): number {
  return presence?.roundTripsMs?.toSorted((a, b) => a - b)[1] ?? 0;
}

/** The round trip that time limits allow for. */
export function allowedRoundTrip(presence: Presence | undefined): number {
  return Math.min(MAX_ROUND_TRIP_MS, roundTripOf(presence));
}

function withRoundTrip(before: Presence | undefined, tookMs: number | undefined): number[] | undefined {
  if (tookMs === undefined) return before?.roundTripsMs;
  const latest = Math.max(0, Math.floor(tookMs / SECOND) * SECOND);
  const last = [...(before?.roundTripsMs ?? NO_ROUND_TRIPS).slice(1), latest];
  return last.some((ms) => ms > 0) ? last : undefined;
}

export function linkTooSlow(what: string, presence: Presence | undefined): string {
  const roundTripMs = roundTripOf(presence);
  const measured = roundTripMs > 0 ? `: a call and its answer take ${formatDuration(roundTripMs)}` : "";
  return `${what} Its connection is too slow${measured}. Check its route to this pipeline, and its API server.`;
}

export const SEE_ITS_LOG = "See its log: kubectl -n kube-system logs deploy/fleetroll-agent";

const UPDATE_IT = "To update it, build this version's image, and apply: fleetroll manifest --agent --image IMAGE";

export function agentCannot(what: string): string {
  return `The cluster's agent is of an older release, which cannot ${what}. ${UPDATE_IT}`;
}

export function olderAgentWarning(cluster: string): string {
  return `The agent of cluster ${cluster} is of an older release. Health checks work through it, but read every pod each time, and see less of workloads, volumes, other tools and the settings that a release removes. ${UPDATE_IT}`;
}

/** Returns nothing while the agent polls on time. */
export function whyAgentAbsent(
  { name, agent }: ClusterRecord,
  presence: Presence | undefined,
  now: number,
): { reason: AccessReason; message: string } | undefined {
  if (!agent) return undefined;
  if (!agent.hash)
    return {
      reason: "Unauthorized",
      message: `The cluster's agent has had its token revoked. For a new one: fleetroll import ${name} --agent`,
    };
  if (presence && now < presence.silentAt) return undefined;
  if (!presence)
    return {
      reason: "Unreachable",
      message: "The cluster's agent has not called this pipeline yet. To install it: fleetroll manifest --agent",
    };
  const message =
    presence.problem && now < presence.heardAt + 4 * MAX_POLL_INTERVAL_MS
      ? `The cluster's agent calls, but cannot work. ${presence.problem}`
      : `The cluster's agent was last heard from at ${formatTime(presence.heardAt)}. Check its connection to this pipeline. ${SEE_ITS_LOG}`;
  return { reason: "Unreachable", message };
}

/** Why this agent must never be given a call. */
export function whyIncompatible(
  cluster: ClusterRecord,
  presence: Presence | undefined,
  poll: Poll,
): string | undefined {
  if (poll.protocol !== PROTOCOL) {
    const older = poll.protocol < PROTOCOL ? "agent" : "pipeline";
    return `The agent (${poll.version}) speaks protocol ${poll.protocol}, and the pipeline (${VERSION}) speaks ${PROTOCOL}. Upgrade the ${older}.`;
  }
  const known = cluster.uid ?? presence?.uid;
  if (known === undefined || poll.uid === undefined || poll.uid === known) return undefined;
  return `This agent runs in another cluster than the one that was imported (its kube-system has another UID). Each cluster needs a name and a token of its own. If it was rebuilt, import it again after: fleetroll delete cluster ${cluster.name}`;
}

/** After a poll by an agent that cannot work. Returns nothing while another replica works, or if the record is recent. */
export function afterFailedPoll(
  cluster: string,
  before: Presence | undefined,
  poll: Poll,
  why: string | undefined,
  now: number,
): Presence | undefined {
  if (before && (now < before.silentAt || now < before.heardAt + MAX_LAG_MS)) return undefined;
  const problem = why ?? `It cannot read its cluster: ${excerpt(poll.problem ?? "it does not say why")}.`;
  return { silentAt: 0, busyAt: 0, ...before, cluster, version: poll.version, heardAt: now, problem };
}

export interface IncomingPoll {
  cluster: string;
  poll: Poll;
  /** It has work, or has brought some. */
  busy: boolean;
  /** The cluster has changed or a call was missed, so it should be refreshed. */
  news: boolean;
  /** How long ago the call that it answers was handed over. */
  tookMs?: number;
  /** How long its request can be kept open. */
  holdFor(active: boolean): number;
}

export interface PollSchedule {
  holdMs: number;
  againInMs?: number;
  /** Absent if the stored record is recent enough. */
  presence?: Presence;
  /** When to refresh the cluster. */
  refreshInMs?: number;
}

/** An agent's request is kept open while work is likely. Otherwise it is told to poll later, with a back-off. */
export function schedulePoll(
  { cluster, poll, busy, news, tookMs, holdFor }: IncomingPoll,
  before: Presence | undefined,
  now: number,
): PollSchedule {
  const busyAt = busy || !before ? now : before.busyAt;
  const holdMs = poll.brief ? 0 : holdFor(now < busyAt + ACTIVE_MS);
  const idle = !poll.brief && holdMs === 0;
  const againInMs = idle
    ? Math.min(MAX_POLL_INTERVAL_MS, Math.max(MIN_POLL_INTERVAL_MS, Math.round((now - busyAt) / 2)))
    : undefined;
  const lastRefreshAt = before?.lookAt ?? 0;
  const gapMs = poll.changed ? MIN_REFRESH_GAP_MS : REFRESH_GAP_AFTER_MISS_MS;
  // A refresh that is already scheduled covers this change too.
  const refreshAt = news && lastRefreshAt <= now ? Math.max(now, lastRefreshAt + gapMs) : undefined;
  const silentAt = now + (againInMs ?? holdMs) + GRACE_MS;
  const wakesAt = poll.brief ? before?.wakesAt : againInMs && now + againInMs;
  const roundTripsMs = withRoundTrip(before, tookMs);
  const current =
    before !== undefined &&
    before.problem === undefined &&
    before.level === poll.level &&
    sameData(before.roundTripsMs, roundTripsMs) &&
    refreshAt === undefined &&
    (wakesAt === undefined) === (before.wakesAt === undefined) &&
    (wakesAt ?? 0) < (before.wakesAt ?? 0) + SECOND &&
    Math.max(now - before.heardAt, busyAt - before.busyAt, silentAt - before.silentAt) < MAX_LAG_MS;
  const presence: Presence = {
    ...{ cluster, version: poll.version, level: poll.level, uid: poll.uid, heardAt: now, wakesAt, busyAt },
    silentAt: poll.brief ? Math.max(silentAt, before?.silentAt ?? 0) : silentAt,
    lookAt: refreshAt ?? before?.lookAt,
    roundTripsMs,
  };
  return {
    holdMs,
    againInMs,
    presence: current ? undefined : presence,
    refreshInMs: refreshAt === undefined ? undefined : refreshAt - now,
  };
}
