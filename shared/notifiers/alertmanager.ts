import { loadLogin } from "../checks/endpoint.ts";
import { chunksOf } from "../data/collections.ts";
import { summaryOf } from "../engine/alerts/troubles.ts";
import { pinCommands } from "../engine/conditions/commands.ts";
import { parseWebUrl, type WebProblem } from "../http/request.ts";
import { OWN_ALERT_PREFIX } from "../model/matchers.ts";
import { type NotifierSettings, REASON_PLACEHOLDER } from "../model/notification.ts";
import type { Alert } from "../model/records/alert.ts";
import type { Event } from "../model/records/event.ts";
import { URL_LOST } from "../secrets/urls.ts";
import { openUrl } from "../state/sealed.ts";
import { excerpt, trimEnd } from "../text/wording.ts";
import { DAY, isoTime, MINUTE, SECOND } from "../time/clock.ts";
import type { Notifier, NotifierContext } from "./notifiers.ts";
import { type Post, sendPost } from "./post.ts";

type Settings = NotifierSettings["alertmanager"];

/**
 * Alertmanager resolves an alert whose sender has gone quiet, at its `endsAt`. A failed `run` exits and a `serve` may
 * die, and neither fixes anything, so that time is far off.
 */
export const ALERT_LIFETIME_MS = 30 * DAY;
/** Longer than Alertmanager's default `group_wait` of 30 s, or the test would reach nobody. */
const TEST_LIFETIME_MS = 2 * MINUTE;
const ALERTS_PER_POST = 250;
/** Where `fleetroll ui` shows any pipeline's dashboard to the person who runs it. */
const LOCAL_DASHBOARD = "http://127.0.0.1:7601";

const SEVERITIES: Record<Alert["type"], string> = {
  Failed: "critical",
  Stalled: "warning",
  CredentialExpiring: "warning",
  ApprovalNeeded: "info",
};

export function alertmanagerUrl(base: URL, path: string): URL {
  const url = new URL(base);
  url.pathname = `${trimEnd(url.pathname, "/")}/api/v2/${path}`;
  return url;
}

function nameOf({ type, cluster }: Alert): string {
  if (type !== "Failed" && type !== "Stalled") return type;
  return `${cluster !== undefined ? "Cluster" : type === "Failed" ? "Rollout" : "Upgrade"}${type}`;
}

function linkTo({ dashboardUrl = LOCAL_DASHBOARD }: NotifierContext, upgrade: string, cluster?: string): string {
  const [kind, name] = cluster === undefined ? ["upgrades", upgrade] : ["clusters", cluster];
  return `${trimEnd(dashboardUrl, "/")}/#/${kind}/${encodeURIComponent(name)}`;
}

/** The labels are an alert's identity, so they leave out whatever may change while the trouble stays the same. */
function describeAlert(context: NotifierContext, { runbook }: Settings, alert: Alert): object {
  const { type, upgrade, rollout, stage, cluster, node, reason = type, message } = alert;
  const link = linkTo(context, upgrade, cluster);
  return {
    labels: {
      alertname: OWN_ALERT_PREFIX + nameOf(alert),
      ...{ upgrade, cluster, reason, severity: SEVERITIES[type] },
      stage: cluster === undefined ? stage : undefined,
    },
    annotations: {
      summary: summaryOf(alert),
      description: rollout === undefined ? message : pinCommands(message, rollout),
      command: cluster === undefined ? `fleetroll status ${upgrade}` : `fleetroll explain ${cluster}`,
      dashboard_url: link,
      runbook_url: runbook?.replaceAll(REASON_PLACEHOLDER, reason.toLowerCase()),
      ...{ rollout, stage, node },
    },
    generatorURL: link,
  };
}

async function openEndpoint(context: NotifierContext, { url }: Settings): Promise<Omit<Post, "body"> | WebProblem> {
  const base = parseWebUrl((await openUrl(context, url, "webhook")) ?? "");
  if (!base) return { problem: `its URL ${URL_LOST}; apply the Upgrade again` };
  const login = await loadLogin(context, context.secret);
  return "problem" in login ? login : { address: alertmanagerUrl(base, "alerts").href, headers: login.headers };
}

/** Fires or renews the open alerts, and resolves those that have ended. Undefined if Alertmanager accepted them all. */
export async function sendAlerts(
  context: NotifierContext,
  settings: Settings,
  alerts: Alert[],
): Promise<WebProblem | undefined> {
  const endpoint = await openEndpoint(context, settings);
  if ("problem" in endpoint) return endpoint;
  const now = context.clock.now();
  // Alertmanager ignores an end that is still ahead by its own clock, and keeps the later one that it has.
  let resolvedAt = now - SECOND;
  const bodyOf = (some: Alert[]): string =>
    JSON.stringify(
      some.map((alert) => ({
        ...describeAlert(context, settings, alert),
        ...(alert.endedAt === undefined
          ? { startsAt: isoTime(alert.since), endsAt: isoTime(now + ALERT_LIFETIME_MS) }
          : { endsAt: isoTime(resolvedAt) }),
      })),
    );
  for (const some of chunksOf(alerts, ALERTS_PER_POST)) {
    let answer = await sendPost(context, { ...endpoint, body: bodyOf(some) });
    const itsTime = "problem" in answer ? Number.NaN : Date.parse(answer.headers.date ?? "");
    if (itsTime < resolvedAt && some.some(({ endedAt }) => endedAt !== undefined)) {
      resolvedAt = itsTime;
      answer = await sendPost(context, { ...endpoint, body: bodyOf(some) });
    }
    if ("problem" in answer) return answer;
  }
  return undefined;
}

/** Only a test comes here as an event. It is an alert that ends by itself. */
async function prepare(context: NotifierContext, settings: Settings, event: Event): Promise<Post | WebProblem> {
  const endpoint = await openEndpoint(context, settings);
  if ("problem" in endpoint) return endpoint;
  const { upgrade = "", type, at, message, by, note } = event;
  const alert = {
    labels: { alertname: OWN_ALERT_PREFIX + type, upgrade, reason: type, severity: "info" },
    annotations: { summary: message, description: `By ${by}${note ? `: ${excerpt(note)}` : ""}` },
    generatorURL: linkTo(context, upgrade),
    startsAt: isoTime(at),
    endsAt: isoTime(at + TEST_LIFETIME_MS),
  };
  return { ...endpoint, body: JSON.stringify([alert]) };
}

export const alertmanagerNotifier: Notifier<Settings> = {
  prepare,
  describe: ({ url }) => `Alertmanager at ${parseWebUrl(url)?.host ?? "its URL"}`,
};
