import { hostname, userInfo } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { apiFor } from "../functions/api/api.ts";
import { type Home, type HomeMode, homePath, openHome } from "../runtime/embedded/home/home.ts";
import { lockHolder } from "../runtime/embedded/home/lock.ts";
import { createHandlerContext, type Outside } from "../runtime/embedded/pipeline.ts";
import { replayJournal } from "../shared/apply/journal.ts";
import { UserError } from "../shared/errors.ts";
import type { HandlerContext } from "../shared/handler-context.ts";
import { readChannel } from "../shared/http/channel.ts";
import { webRequest } from "../shared/http/request.ts";
import { connect } from "../shared/kube/connect.ts";
import { type Api, withParsedInput } from "../shared/model/api/operations.ts";
import type { OrderId } from "../shared/model/api/orders.ts";
import { systemClock } from "../shared/time/clock.ts";
import { savedLogin } from "./kubeconfig/share-login.ts";
import { type Format, warn } from "./output/print.ts";

/** The real clock, clusters and web servers, with the logins that this user's kubeconfigs have saved. */
export const REAL_WORLD: Outside = {
  clock: systemClock,
  connect: (credential, tuning) => connect(credential, { ...tuning, clock: systemClock, savedLogin }),
  web: { readChannel, request: webRequest },
  sleep,
};

/** Where the pipeline is, and how to print its answer. */
export interface PipelineFlags {
  home?: string;
  server?: string;
  output?: Format;
}

/** A command's connection to the API, in this process or on a server. */
export interface Session {
  api: Api;
  /** For passing on one order under its sender's key. */
  apiForOrder(id: OrderId): Api;
  /** Absent when the pipeline is remote. */
  home?: Home;
  /** Its address, without any password, when it is remote. */
  server?: string;
  /** Each call is billed. */
  metered?: boolean;
}

/** With the API in this process. */
export function sessionIn(context: HandlerContext, by: string): Session {
  const apiForOrder = (id?: OrderId): Api => withParsedInput(apiFor(context, by, "admin", id));
  return { api: apiForOrder(), apiForOrder };
}

export function localUser(): string {
  try {
    return `${userInfo().username}@${hostname()}`;
  } catch {
    // A container's user often has no name.
    return `uid ${process.getuid?.()}@${hostname()}`;
  }
}

/** Either flag, `--home` or `--server`, overrides both environment variables. */
export function resolveServer({ home, server }: PipelineFlags, env: NodeJS.ProcessEnv): string | undefined {
  if (home !== undefined && server !== undefined)
    throw new UserError("--home and --server name two pipelines. Leave one out.");
  return server ?? (home === undefined ? env.FLEETROLL_SERVER || undefined : undefined);
}

export async function withSession<T>(
  where: PipelineFlags,
  mode: HomeMode,
  work: (session: Session) => Promise<T>,
): Promise<T> {
  const server = resolveServer(where, process.env);
  if (server !== undefined) return work(await (await import("./remote/connect.ts")).connectTo(server, process.env));
  const home = await openHome(homePath(where.home, process.env), mode);
  // Agents talk to `serve` through the live database, so a snapshot in memory cannot reach them.
  const served = mode === "snapshot" && lockHolder(home.path)?.command === "serve";
  const live = served ? await openHome(home.path, "existing") : undefined;
  const context = {
    ...createHandlerContext(home, REAL_WORLD),
    liveState: live && createHandlerContext(live, REAL_WORLD),
    handlersRun: (): boolean => lockHolder(home.path) !== undefined,
  };
  try {
    // Finishes an apply that was killed, so that no command sees half of it.
    await replayJournal(context);
    return await work({ ...sessionIn(context, localUser()), home });
  } finally {
    context.clients.close();
    await live?.close();
    await home.close();
  }
}

export const IDLE_HOME_WARNING =
  "Nothing is working on this home, so nothing moves until you start fleetroll run or fleetroll serve.";

/** No process runs this home's handlers. */
export function isIdle({ home }: Session): boolean {
  return home !== undefined && lockHolder(home.path) === undefined;
}

export function warnIfIdle(session: Session): void {
  if (isIdle(session)) warn(IDLE_HOME_WARNING);
}

type PageReader<Item> = (after: string | undefined) => Promise<{ items: Item[]; next?: string }>;

/** Asks for each page when the one before has been used. A page may be empty and still have a next one. */
export async function* pagesOf<Item>(page: PageReader<Item>): AsyncIterable<Item[]> {
  let after: string | undefined;
  do {
    const { items, next } = await page(after);
    yield items;
    after = next;
  } while (after !== undefined);
}

export async function listAll<Item>(page: PageReader<Item>): Promise<Item[]> {
  const all: Item[] = [];
  for await (const items of pagesOf(page)) all.push(...items);
  return all;
}
