import { parseWebUrl, type WebProblem } from "../http/request.ts";
import type { NotifierSettings } from "../model/notification.ts";
import type { Event } from "../model/records/event.ts";
import { readStoredSecret, valueUnder } from "../state/stored-secrets.ts";
import { excerpt } from "../text/wording.ts";
import type { Notifier, NotifierContext, Post } from "./notifiers.ts";

/** Posts to an incoming webhook, whose URL is the credential. */
async function prepare(
  context: NotifierContext,
  { secret }: NotifierSettings["slack"],
  event: Event,
): Promise<Post | WebProblem> {
  const values = await readStoredSecret(context, secret);
  if ("problem" in values) return values;
  const address = valueUnder(values, "url");
  if (address === undefined || !parseWebUrl(address)) {
    return { problem: `the Secret ${secret} holds no URL; put that of an incoming webhook under url` };
  }
  // Slack has no escape for * and _, so formatting is off.
  const message = { text: escaped(textOf(event)), mrkdwn: false, unfurl_links: false, unfurl_media: false };
  return { address, headers: {}, body: JSON.stringify(message) };
}

function textOf({ type, reason, upgrade, rollout, stage, cluster, node, message, by, note }: Event): string {
  const place = Object.entries({ upgrade, rollout, stage, cluster, node })
    .flatMap(([part, name]) => (name === undefined ? [] : `${part} ${name}`))
    .join(", ");
  return [
    `fleetroll: ${type}${reason ? ` (${reason})` : ""}${place && ` - ${place}`}`,
    message,
    by && `By ${by}${note ? `: ${excerpt(note)}` : ""}`,
  ]
    .filter(Boolean)
    .join("\n");
}

/** Mentions and links are written between < and >, and a message may quote text from a pod or a server. */
function escaped(text: string): string {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

export const slackNotifier: Notifier<NotifierSettings["slack"]> = {
  prepare,
  describe: ({ secret }) => `Slack (Secret ${secret})`,
};
