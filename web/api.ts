import { createContext } from "preact";
import { useContext } from "preact/hooks";
import * as z from "zod";
import { setbackOf, type Timing, withAttempts } from "../shared/model/api/attempts.ts";
import type { Input, Operation } from "../shared/model/api/operations.ts";
import { isOrder, type OrderId, orderHeaders } from "../shared/model/api/orders.ts";
import {
  type AvailableCommand,
  availableCommandsSchema,
  type CallerItem,
  clusterStateSchema,
  type NodeItem,
  nodeItemSchema,
  pageOf,
  upgradeStateSchema,
} from "../shared/model/api/replies.ts";
import { errorReplySchema, fillPath, type Route } from "../shared/model/api/routes.ts";
import { allows } from "../shared/model/records/token.ts";
import { SECOND, systemClock } from "../shared/time/clock.ts";
import { SharedValue, stored } from "./live/shared-value.ts";
import { noteServerTime } from "./live/time.tsx";

/** Not a cookie: the browser never sends it by itself, and a server on another port of this host never sees it. */
export const sessionToken = stored("fleetroll-session");

/** The session ended without the user signing out. */
export const sessionExpired = new SharedValue(false);

export const Caller = createContext<CallerItem>({ name: "", role: "viewer", version: "" });

export function useCaller(): CallerItem {
  return useContext(Caller);
}

/** The build fills this in from the table of operations, so that their schemas stay out of the bundle. */
declare const ROUTES: Record<Operation, Pick<Route, "method" | "path" | "role">>;

export function useMayCall(operation: Operation): boolean {
  return allows(useCaller().role, ROUTES[operation].role);
}

const READ_MS = 10 * SECOND;
/** For a write, and for a forecast, which reads the whole fleet. */
const SLOW_MS = 60 * SECOND;

export class CallError extends Error {
  /** Undefined if no response came. */
  readonly status: number | undefined;

  constructor(message: string, status?: number) {
    super(message);
    this.status = status;
  }
}

function send(operation: Operation, input: object, token: string | undefined, id?: OrderId): Promise<Response> {
  const route = ROUTES[operation];
  const { path, fields } = fillPath(route, input, encodeURIComponent);
  const isRead = route.method === "GET";
  const query = isRead ? new URLSearchParams([...fields].map(([name, value]) => [name, String(value)])) : "";
  // Relative, because a proxy may serve the dashboard under a path prefix.
  return fetch(`.${path}?${query}`, {
    method: route.method,
    headers: {
      Authorization: `Bearer ${token}`,
      ...(!isRead && { "Content-Type": "application/json" }),
      ...(id && orderHeaders(id)),
    },
    body: isRead ? undefined : JSON.stringify(Object.fromEntries(fields)),
    // A sign-out must arrive even if the page is closed at once.
    keepalive: operation === "deleteSession",
    signal: AbortSignal.timeout(isRead && operation !== "forecast" ? READ_MS : SLOW_MS),
  });
}

const TIMING: Timing = {
  clock: systemClock,
  sleep: (ms) => new Promise((resolve) => setTimeout(resolve, ms)),
  random: Math.random,
};

/** The server that served this page honours keys. Reads are not repeated, since the page polls. */
function sendOrder(operation: Operation, input: object, token: string | undefined): Promise<Response | undefined> {
  // randomUUID exists only on https and loopback.
  const key = crypto.getRandomValues(new Uint32Array(5)).join("-").padEnd(16, "-");
  return withAttempts<Response | undefined>(TIMING, operation, async (ageMs) => {
    try {
      const result = await send(operation, input, token, { key, ageMs });
      const own = (await result.clone().text()).startsWith('{"error":');
      return { result, setback: setbackOf(result.status, own, result.headers.get("Retry-After"), Date.now()) };
    } catch {
      return { result: undefined, setback: { kind: "in-doubt" } };
    }
  });
}

export async function call<O extends Operation, Reply>(
  operation: O,
  input: Input<O>,
  schema: z.ZodType<Reply>,
  token = sessionToken.value,
): Promise<Reply> {
  const response = await (isOrder(operation) ? sendOrder : send)(operation, input, token).catch(() => undefined);
  if (!response) throw new CallError("The server does not answer.");
  noteServerTime(response.headers.get("Date"));
  const body: unknown = await response.json().catch(() => undefined);
  if (response.status === 401 && token === sessionToken.value) {
    sessionExpired.set(true);
    sessionToken.set(undefined);
  }
  if (!response.ok) {
    const message = errorReplySchema.safeParse(body).data?.error.message;
    throw new CallError(message ?? `The server answered ${response.status}.`, response.status);
  }
  const reply = schema.safeParse(body);
  if (reply.success) return reply.data;
  throw new CallError("This page cannot read the server's answer. If the server was upgraded, reload it.", 502);
}

const MAX_PER_PAGE = 500;

const metadata = z.object({ name: z.string(), labels: z.record(z.string(), z.string()).default({}) });

const clusterSchema = z.object({
  metadata,
  spec: z.object({ paused: z.boolean().optional() }),
  status: clusterStateSchema,
});
export type Cluster = z.infer<typeof clusterSchema>;

const upgradeSchema = z.object({ metadata, status: upgradeStateSchema });
export type Upgrade = z.infer<typeof upgradeSchema>;

const [clusterPage, nodePage, upgradePage] = [pageOf(clusterSchema), pageOf(nodeItemSchema), pageOf(upgradeSchema)];

export async function allPages<Item>(
  read: (after: string | undefined) => Promise<{ items: Item[]; next?: string }>,
  onMore?: (loaded: Item[]) => void,
): Promise<Item[]> {
  let page = await read(undefined);
  let all = page.items;
  while (page.next !== undefined) {
    onMore?.(all);
    page = await read(page.next);
    all = all.concat(page.items);
  }
  return all;
}

export function readUpgrades(): Promise<Upgrade[]> {
  return allPages((after) => call("listUpgrades", { after }, upgradePage));
}

export function readClusters(onMore: (loaded: Cluster[]) => void): Promise<Cluster[]> {
  return allPages((after) => call("listClusters", { after, limit: MAX_PER_PAGE }, clusterPage), onMore);
}

export async function readCluster(name: string): Promise<Cluster | undefined> {
  return (await call("listClusters", { name }, clusterPage)).items[0];
}

export function readNodes(cluster: string): Promise<NodeItem[]> {
  return allPages((after) => call("listNodes", { cluster, after, limit: MAX_PER_PAGE }, nodePage));
}

export async function readCommands(of: Input<"listCommands">): Promise<AvailableCommand[]> {
  return (await call("listCommands", of, availableCommandsSchema)).items;
}

export async function hasClusters(): Promise<boolean> {
  const { items, next } = await call("listClusters", { limit: 1 }, clusterPage);
  return items.length > 0 || next !== undefined;
}
