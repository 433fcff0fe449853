import { expect } from "vitest";
import { secret } from "../../support/documents.ts";
import type { TestFleet } from "../../support/sandbox-fleet.ts";

export const PAGER = { alertmanager: { url: "https://alerts.example.com" } };
export const HOOK = { webhook: "https://hooks.example.com/in", events: ["Failed", "Stalled", "Resolved"] };
export const SLACK = { slack: { secret: "slack" }, events: ["Failed", "Stalled", "Resolved"] };
export const slackSecret = () => secret("slack", { url: "https://slack.example.com/services/hunter2" });

/**
 * Stands in for every receiver, on the sandbox's clock. Alerts are kept by their labels until their `endsAt`, and Slack
 * refuses a second message within a second.
 */
export function useReceivers({ home, world }: Pick<TestFleet, "home" | "world">) {
  const alerts = new Map();
  const receivers = {
    /** The hosts that answer 503. */
    down: new Set<string>(),
    slack: [] as { at: number; text: string }[],
    slackRefusals: 0,
    slackClosedUntil: 0,
    hooked: [] as { type: string; data: Record<string, string> }[],
    alertPosts: 0,
    logins: new Set<string>(),
    everPaged: () => alerts.size,
    restartAlertmanager: () => alerts.clear(),
    firing: (host = "alerts.example.com") =>
      [...alerts.values()].filter((alert) => alert.host === host && Date.parse(alert.endsAt) > world.timeline.now()),
    paged: (host?: string) =>
      receivers
        .firing(host)
        .map(({ labels }) => [labels.alertname, labels.cluster, labels.reason].filter(Boolean).join(" ")),
    told: () => receivers.hooked.map(({ type, data }) => `${type} ${data.cluster ?? data.rollout ?? data.upgrade}`),
  };
  home.outside.web.request = async ({ host, pathname }, { body = "", headers }) => {
    const now = world.timeline.now();
    const answer = (status: number, sent = {}) => ({ status, headers: sent, body: "" });
    if (receivers.down.has(host)) return answer(503);
    if (host.startsWith("slack.")) {
      const openAt = Math.max(receivers.slackClosedUntil, (receivers.slack.at(-1)?.at ?? 0) + 1000);
      if (now < openAt) {
        receivers.slackRefusals++;
        return answer(429, { "retry-after": String(Math.ceil((openAt - now) / 1000)) });
      }
      receivers.slack.push({ at: now, text: JSON.parse(body).text });
    } else if (host.startsWith("hooks.")) {
      receivers.hooked.push(JSON.parse(body));
    } else if (!host.startsWith("shop.")) {
      expect(pathname).toMatch(/\/api\/v2\/alerts$/);
      receivers.alertPosts++;
      receivers.logins.add(`${pathname} ${headers?.authorization}`);
      for (const alert of JSON.parse(body)) alerts.set(host + JSON.stringify(alert.labels), { ...alert, host });
    }
    return answer(200);
  };
  return receivers;
}
