import { readStoredSecret, type SecretSource, valueUnder } from "../checks/stored-secret.ts";
import { parseWebUrl, type WebProblem } from "../http/request.ts";
import type { Event } from "../model/records/event.ts";
import { excerpt } from "../text/wording.ts";
import type { Post } from "./post.ts";

/** A message for an incoming webhook, whose URL is the credential. */
export async function slackPost(context: SecretSource, secret: string, event: Event): Promise<Post | WebProblem> {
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

/** Mentions and links are written between < and >, and a message may quote a pod's or a server's words. */
function escaped(text: string): string {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}
