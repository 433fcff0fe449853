import * as z from "zod";
import type { Role } from "../records/token.ts";
import type { Operation } from "./operations.ts";

export interface Route {
  method: "GET" | "POST" | "DELETE";
  /** `{field}` is that field of the operation's input. Its other fields are a POST's body, or else the query. */
  path: string;
  /** The least that may call it. */
  role: Role;
  summary: string;
  status?: 202;
}

function reads(path: string, summary: string): Route {
  return { method: "GET", path, role: "viewer", summary };
}

function steers(path: string, summary: string): Route {
  return { method: "POST", path, role: "operator", summary };
}

function manages(method: Route["method"], path: string, summary: string): Route {
  return { method, path, role: "admin", summary };
}

/** The first that matches a request takes it. */
export const ROUTES: Record<Operation, Route> = {
  status: reads("/v1/upgrades/{upgrade}/status", "An Upgrade's newest rollout"),
  listClusterGroups: reads("/v1/upgrades/{upgrade}/clusters", "Its clusters' names, by stage, phase and reason"),
  explain: reads("/v1/clusters/{cluster}/explanation", "Why a cluster or a node is, or is not, being upgraded"),
  listClusters: reads("/v1/clusters", "A page of Clusters"),
  listPlans: reads("/v1/plans", "A page of Plans"),
  listUpgrades: reads("/v1/upgrades", "A page of Upgrades"),
  listRollouts: reads("/v1/rollouts", "A page of rollouts"),
  listNodes: reads("/v1/nodes", "A page of the nodes that Plans select"),
  listEvents: reads("/v1/events", "A page of the audit trail, oldest first"),
  listDeadLetters: reads("/v1/dead-letters", "Messages that their handlers have failed on for good"),
  whoAmI: reads("/v1/caller", "The caller's name and role"),
  createSession: { ...reads("/v1/sessions", "Make a token for a browser, good for a day"), method: "POST" },
  deleteSession: { ...reads("/v1/sessions", "Revoke the session that calls this"), method: "DELETE" },

  pause: steers("/v1/upgrades/{upgrade}/pause", "Start no further node until it is resumed"),
  resume: steers("/v1/upgrades/{upgrade}/resume", "Lift an Upgrade's pause"),
  abort: steers("/v1/upgrades/{upgrade}/abort", "End the newest rollout"),
  approve: steers("/v1/upgrades/{upgrade}/approve", "Let a stage start"),
  retry: steers("/v1/upgrades/{upgrade}/retry", "Try again what has failed, or was skipped or aborted"),
  skip: steers("/v1/upgrades/{upgrade}/skip", "Go on without a node, a cluster, every failed cluster or a stage"),
  pauseAll: steers("/v1/pause", "Pause every Upgrade, also those applied later"),
  resumeAll: steers("/v1/resume", "Lift the pause of every Upgrade"),
  redrive: steers("/v1/dead-letters/redrive", "Send dead letters back to their queues"),
  clusterChanged: { ...steers("/v1/clusters/{cluster}/events", "Say that a cluster has changed"), status: 202 },

  apply: manages("POST", "/v1/apply", "Store resources: all of them, or none if one is invalid"),
  preview: manages("POST", "/v1/preview", "Show what resources would do, and change nothing"),
  importCluster: manages("POST", "/v1/clusters", "Add a cluster, or renew its credential"),
  importAgent: manages("POST", "/v1/agents", "Add a cluster that has an agent, or rotate that agent's token"),
  revokeAgent: manages("DELETE", "/v1/agents/{name}/token", "Revoke the token of a cluster's agent"),
  createToken: manages("POST", "/v1/tokens", "Make a token, which is shown only this once"),
  listTokens: manages("GET", "/v1/tokens", "A page of tokens, without their values"),
  revokeToken: manages("DELETE", "/v1/tokens/{name}", "Revoke a token"),
  delete: manages("DELETE", "/v1/{kind}/{name}", "Remove a Cluster, a Plan, an Upgrade or a Secret"),
};

export const OPERATION_NAMES: Operation[] = Object.keys(ROUTES).filter((name): name is Operation => name in ROUTES);

export function pathFieldsOf({ path }: Route): string[] {
  return [...path.matchAll(/\{(\w+)\}/g)].flatMap(([, field]) => field ?? []);
}

export const NO_SUCH_ROUTE = "There is no such route. /openapi.json lists them.";

export const errorReplySchema = z.object({
  error: z.object({
    code: z.enum([
      "invalid",
      "unauthorized",
      "forbidden",
      "not-found",
      "conflict",
      "too-large",
      "too-often",
      "unavailable",
      "internal",
    ]),
    message: z.string(),
    /** Faults in the resources that were sent, each with the path of its field. */
    problems: z
      .array(
        z.object({
          kind: z.string(),
          name: z.string(),
          path: z.array(z.union([z.string(), z.number()])),
          message: z.string(),
        }),
      )
      .optional(),
  }),
});
export type ErrorReply = z.infer<typeof errorReplySchema>;
