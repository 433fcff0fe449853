import type { Action, Outcome } from "./actions.ts";
import type { Answer, Read, ReadKind } from "./observations.ts";

/**
 * The longest that one request to a cluster may take. An action cannot take effect later than this after it expires.
 */
export const CALL_DEADLINE_MS = 10_000;

export type StillWanted = () => Promise<boolean>;

/** Reads one cluster and acts on it. Implemented for a real API server and for the sandbox. */
export interface ClusterClient {
  /** Rejects with a `ClusterError`. A read never shows a state older than this client's own finished actions. */
  read<K extends ReadKind>(read: Read<K>): Promise<Answer<K>>;
  /**
   * Nothing is sent after `expiresAt`, nor sent again once `stillWanted` says no. Rejects with a `ClusterError` when the
   * result is unknown.
   */
  act(action: Action, expiresAt: number, stillWanted?: StillWanted): Promise<Outcome>;
  /**
   * Calls back when a node, one of fleetroll's Jobs or one of their pods changes in a way that a read would show, and
   * when the cluster goes away or comes back. Until the returned function is called, those reads may be cached.
   * The cache of nodes is used only while it is proved to be at most a few seconds old.
   */
  watch(onChange: () => void): () => void;
  close(): void;
}
