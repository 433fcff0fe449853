import { hostname, userInfo } from "node:os";
import { apiFor } from "../functions/api/api.ts";
import { type Home, type HomeMode, homePath, openHome } from "../runtime/embedded/home/home.ts";
import { lockHolder } from "../runtime/embedded/home/lock.ts";
import { createHandlerContext } from "../runtime/embedded/pipeline.ts";
import { replayJournal } from "../shared/apply/journal.ts";
import { UserError } from "../shared/errors.ts";
import type { Api } from "../shared/model/api/operations.ts";
import { withParsedInput } from "../shared/model/api/operations.ts";
import { warn } from "./output/messages.ts";
import { REAL_WORLD } from "./real-world.ts";

/** The flags that say where the pipeline is. */
export interface Whereabouts {
  home?: string;
  server?: string;
}

/** A command's way to the API. */
export interface Session {
  api: Api;
  /** Absent when the pipeline is remote. */
  home?: Home;
  /** Each call is billed. */
  metered?: boolean;
}

export function localUser(): string {
  try {
    return `${userInfo().username}@${hostname()}`;
  } catch {
    // A container's user often has no name.
    return `uid ${process.getuid?.()}@${hostname()}`;
  }
}

/** A flag beats a variable, whichever of the two each names. */
export function serverOf({ home, server }: Whereabouts, env: NodeJS.ProcessEnv): string | undefined {
  if (home !== undefined && server !== undefined)
    throw new UserError("--home and --server name two pipelines. Leave one out.");
  return server ?? (home === undefined ? env.FLEETROLL_SERVER || undefined : undefined);
}

export async function withSession<T>(
  where: Whereabouts,
  mode: HomeMode,
  work: (session: Session) => Promise<T>,
): Promise<T> {
  const server = serverOf(where, process.env);
  if (server !== undefined) return work(await (await import("./remote/connect.ts")).connectTo(server, process.env));
  const home = await openHome(homePath(where.home, process.env), mode);
  // A copy in memory is no way to reach the agents, which call on serve.
  const served = mode === "snapshot" && lockHolder(home.path)?.command === "serve";
  const live = served ? await openHome(home.path, "existing") : undefined;
  const context = {
    ...createHandlerContext(home, REAL_WORLD),
    liveState: live && createHandlerContext(live, REAL_WORLD),
    handlersRun: (): boolean => lockHolder(home.path) !== undefined,
  };
  try {
    // No command is to see a part of an apply that was killed.
    await replayJournal(context);
    return await work({ api: withParsedInput(apiFor(context, localUser())), home });
  } finally {
    context.clients.close();
    await live?.close();
    await home.close();
  }
}

export const NOTHING_RUNS =
  "Nothing is working on this home, so nothing moves until you start fleetroll run or fleetroll serve.";

/** No process runs this home's handlers. */
export function isIdle({ home }: Session): boolean {
  return home !== undefined && lockHolder(home.path) === undefined;
}

export function warnIfIdle(session: Session): void {
  if (isIdle(session)) warn(NOTHING_RUNS);
}
