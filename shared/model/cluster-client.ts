import type { Action, Outcome } from "./actions.ts";
import type { Answer, Read, ReadKind } from "./observations.ts";

/** The longest that one request to a cluster may take. An action cannot land later than this after it expires. */
export const CALL_DEADLINE_MS = 10_000;

export type StillWanted = () => Promise<boolean>;

/** Observes one cluster and acts on it. A real API server and the sandbox both stand behind this. */
export interface ClusterClient {
  /** Rejects with a `ClusterError`. A read never shows a state older than this link's own finished actions. */
  read<K extends ReadKind>(read: Read<K>): Promise<Answer<K>>;
  /**
   * Nothing is sent after `expiresAt`, nor sent again once `stillWanted` says no. Rejects with a `ClusterError` when the
   * result is unknown.
   */
  act(action: Action, expiresAt: number, stillWanted?: StillWanted): Promise<Outcome>;
  /**
   * Calls back when a node, one of fleetroll's Jobs or one of their pods changes in a way that a read would show, and
   * when the cluster goes away or comes back. Until the returned function is called, reads of those may come from caches.
   * Nodes come from one only while it is proved to be a few seconds old at most.
   */
  watch(onChange: () => void): () => void;
  close(): void;
}
