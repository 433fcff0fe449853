import type { AvailableCommand } from "../../shared/model/api/replies.ts";
import {
  type ClusterGroup,
  clusterGroupsSchema,
  type StageStatus,
  type Status,
  statusSchema,
} from "../../shared/model/api/views.ts";
import type { ClusterPhase } from "../../shared/model/phases.ts";
import { isIntendedWait, lacksEvidence, type Reason } from "../../shared/model/reasons.ts";
import { allPages, call, readCommands } from "../api.ts";

type ClusterState = Omit<ClusterGroup, "clusters">;

export interface Rollout {
  status: Status;
  /** The rollout that `clusters` are of. While a new target waits, it is the previous one, and `status` names none. */
  name: string | undefined;
  /** Sorted by name, so that a cluster's cell does not move. */
  clusters: [name: string, ClusterState][];
  cordoned: Cordons[];
  commands: AvailableCommand[];
}

interface Cordons {
  cluster: string;
  nodes: string[];
}

interface ClusterStates {
  rollout?: string;
  byName: Map<string, ClusterState>;
  cordoned: Cordons[];
}

async function readClusterStates(upgrade: string): Promise<ClusterStates> {
  let rollout: string | undefined;
  const cordoned: Cordons[] = [];
  const groups = await allPages(async (after) => {
    const page = await call("listClusterGroups", { upgrade, after }, clusterGroupsSchema);
    rollout ??= page.rollout;
    cordoned.push(...(page.cordoned ?? []));
    return page;
  });
  return {
    rollout,
    cordoned,
    byName: new Map(groups.flatMap(({ clusters, ...state }) => clusters.map((name) => [name, state]))),
  };
}

export function rolloutReader(upgrade: string): () => Promise<Rollout> {
  let previous: ClusterStates | undefined;
  return async () => {
    const [status, states, commands] = await Promise.all([
      call("status", { upgrade, summary: true }, statusSchema),
      readClusterStates(upgrade),
      readCommands({ upgrade }),
    ]);
    // A cluster that changes between two pages can be on neither, so it is kept for one more read.
    const kept = previous && previous.rollout === states.rollout ? previous.byName : [];
    previous = states;
    const clusters = [...new Map([...kept, ...states.byName])].sort(([a], [b]) => (a < b ? -1 : 1));
    return { status, name: states.rollout, clusters, cordoned: states.cordoned, commands };
  };
}

/** Clusters, of any stage, that have failed or are blocked for the same reason. */
export interface Cause {
  reason: Reason | undefined;
  /** One cluster's, as an example. */
  message: string | undefined;
  clusters: string[];
}

export interface Causes {
  approvals: StageStatus[];
  /** Stages that block the next one until they are skipped, or get a healthy cluster. */
  unverified: StageStatus[];
  failedAsWhole: boolean;
  failures: Cause[];
  /** Waits that are unlikely to end without a person. */
  obstacles: Cause[];
  cordoned: Cordons[];
  waits: Cause[];
  /** Those under a `hold`, which the rollout goes on without. */
  held: Cause | undefined;
}

function byReason({ clusters }: Rollout, phase: ClusterPhase): Cause[] {
  const inPhase = clusters.filter(([, state]) => state.phase === phase);
  const intended = ({ reason }: Cause): number => Number(reason !== undefined && isIntendedWait(reason));
  return [...Map.groupBy(inPhase, ([, { reason }]) => reason)]
    .map(([reason, group]) => ({
      reason,
      message: group.find(([, { message }]) => message)?.[1].message,
      clusters: group.map(([name]) => name),
    }))
    .sort((a, b) => intended(a) - intended(b) || b.clusters.length - a.clusters.length);
}

/** Normal in any rollout: the only server restarts, or another rollout is using the cluster. */
const TRANSIENT: Reason[] = ["Unreachable", "ApiServerNotReady", "ClusterBusy", "HeldByOther", "WaitingForJob"];

function needsPerson({ reason }: Cause, { status }: Rollout): boolean {
  // A cluster that was halted by the failure of another has nothing of its own to fix.
  if (reason === undefined || reason === "RolloutFailed" || isIntendedWait(reason)) return false;
  return !TRANSIENT.includes(reason) || (status.inProgress === 0 && status.reason === reason);
}

export function countNeedsYou({ approvals, unverified, failedAsWhole, failures, obstacles, cordoned }: Causes): number {
  const lines = approvals.length + unverified.length + failures.length + obstacles.length;
  return lines + Number(failedAsWhole) + Number(cordoned.length > 0);
}

/** Everything that a pause or an end keeps from finishing. Whatever else was in these clusters' way is beside the point. */
function stoppedBy({ status: { phase, reason, message }, clusters }: Rollout): Cause | undefined {
  if (phase !== "Paused" && phase !== "Aborted") return undefined;
  const unfinished = clusters.filter(([, state]) => state.phase === "Blocked" || state.phase === "Pending");
  return { reason, message, clusters: unfinished.map(([name]) => name) };
}

export function causesOf(rollout: Rollout): Causes {
  const { status, cordoned } = rollout;
  const failures = byReason(rollout, "Failed");
  const stopped = status.rollout ? stoppedBy(rollout) : undefined;
  const blocked = status.rollout && status.phase !== "Aborted" ? byReason(rollout, "Blocked") : [];
  const waits = stopped ? [stopped] : blocked.filter((cause) => !needsPerson(cause, rollout));
  return {
    approvals: status.rollout ? status.stages.filter(({ reason }) => reason === "ApprovalNeeded") : [],
    unverified: status.stages.filter(({ phase, reason }) => phase !== "Succeeded" && lacksEvidence(reason)),
    failedAsWhole: status.phase === "Failed" && failures.length === 0,
    failures,
    obstacles: blocked.filter((cause) => needsPerson(cause, rollout)),
    cordoned,
    held: status.rollout ? byReason(rollout, "Skipped").find(({ reason }) => reason === "Held") : undefined,
    waits: waits.filter(({ clusters }) => clusters.length > 0),
  };
}
