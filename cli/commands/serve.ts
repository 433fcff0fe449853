import { setRetention } from "../../functions/sweep/prune.ts";
import { type Home, homePath, openHome } from "../../runtime/embedded/home/home.ts";
import { type HomeLock, lockHolder, tryLock } from "../../runtime/embedded/home/lock.ts";
import { createHandlerContext } from "../../runtime/embedded/pipeline.ts";
import { loadAdminToken } from "../../runtime/embedded/serve/admin-token.ts";
import { type Endpoint, endpointOf, type ListenOptions } from "../../runtime/embedded/serve/listener.ts";
import { startService } from "../../runtime/embedded/serve/service.ts";
import { keepHeapSmall, log, untilSignal } from "../../runtime/process.ts";
import { UserError } from "../../shared/errors.ts";
import { hostOf, isLoopback } from "../../shared/http/proxy.ts";
import { parseWebUrl, shownUrl } from "../../shared/http/request.ts";
import { VERSION } from "../../shared/product.ts";
import { liveUpgrades } from "../../shared/state/rollouts.ts";
import { createTable } from "../../shared/state/table.ts";
import { quoted } from "../../shared/text/wording.ts";
import { MINUTE } from "../../shared/time/clock.ts";
import { formatDuration, parseDuration } from "../../shared/time/duration.ts";
import { print } from "../output/print.ts";
import { type PipelineFlags, REAL_WORLD } from "../session.ts";

const LINK_MS = 15 * MINUTE;

export interface ServeOptions extends PipelineFlags, ListenOptions {
  retention?: string;
  externalUrl?: string;
}

function parseExternalUrl({ externalUrl }: ServeOptions): string | undefined {
  if (externalUrl === undefined) return undefined;
  const url = parseWebUrl(externalUrl);
  if (url && url.href === shownUrl(url)) return url.href;
  throw new UserError(
    `--external-url ${quoted(externalUrl)} is not a URL without a login, query or fragment; write one like https://fleetroll.example.com.`,
  );
}

function parseRetention({ retention }: ServeOptions): number | undefined {
  const ms = retention === undefined ? undefined : (parseDuration(retention) ?? 0);
  if (ms === undefined || ms > 0) return ms;
  throw new UserError(`--retention ${quoted(retention)} is not a duration above zero; write one like 90d or 12h.`);
}

function lockHome({ path }: Home): HomeLock {
  const lock = tryLock(path, "serve");
  if (lock) return lock;
  const holder = lockHolder(path);
  const who = holder ? ` (${holder.command}, process ${holder.pid})` : "";
  throw new UserError(
    `Another fleetroll${who} is working in ${path}. Stop it, or name another folder with --home.`,
    "conflict",
  );
}

async function warnOfRuns({ store }: Home): Promise<void> {
  for (const { resource, run } of await liveUpgrades(createTable(store))) {
    const upgrade = resource.metadata.name;
    const message = `Upgrade ${upgrade} came from fleetroll run. Its rollout will be finished here, and will keep upgrading nodes that join later. To end that: fleetroll delete upgrade ${upgrade}`;
    if (run) log("warn", message, { upgrade });
  }
}

async function serveUntilStopped(
  home: Home,
  endpoint: Endpoint,
  retentionMs: number | undefined,
  dashboardUrl: string | undefined,
): Promise<void> {
  const stopping = untilSignal();
  const { token, source } = loadAdminToken(home.path, process.env);
  if (retentionMs !== undefined) await setRetention(createHandlerContext(home, REAL_WORLD), retentionMs);
  const service = await startService(home, { ...REAL_WORLD, dashboardUrl }, endpoint, token);
  const url = service.url.origin;
  // The link is a credential, so it stays out of the log.
  print(`Dashboard, by a link that works once within ${formatDuration(LINK_MS)}: ${service.newLink(LINK_MS)}`);
  log("info", `Listening on ${url}, with the admin token in ${source}`, { url, home: home.path, version: VERSION });
  if (!endpoint.tls && !isLoopback(hostOf(service.url))) {
    log(
      "warn",
      "Tokens and kubeconfigs reach this address unencrypted. Give --tls-cert and --tls-key, or put TLS in front of it.",
    );
  }
  await warnOfRuns(home);
  log("info", "Stopping", { signal: await stopping });
  await service.stop();
  log("info", "Stopped");
}

export async function serve(options: ServeOptions): Promise<void> {
  if (options.server !== undefined)
    throw new UserError("serve runs a pipeline here, so it takes no --server. To choose its address: --listen");
  const [endpoint, retentionMs, externalUrl] = [
    endpointOf(options),
    parseRetention(options),
    parseExternalUrl(options),
  ];
  keepHeapSmall();
  const home = await openHome(homePath(options.home, process.env), "create");
  let lock: HomeLock | undefined;
  try {
    lock = lockHome(home);
    await serveUntilStopped(home, endpoint, retentionMs, externalUrl);
  } finally {
    await home.close();
    lock?.release();
  }
}
