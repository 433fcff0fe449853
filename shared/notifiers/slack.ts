import { parseWebUrl, type WebProblem } from "../http/request.ts";
import type { NotifierSettings } from "../model/notification.ts";
import type { Event } from "../model/records/event.ts";
import { readStoredSecret, valueUnder } from "../state/stored-secrets.ts";
import { count, excerpt, listOf } from "../text/wording.ts";
import type { Notifier, NotifierContext } from "./notifiers.ts";
import type { Post } from "./post.ts";

/** With these, a message stays well below the 40,000 characters at which Slack cuts it. */
const MAX_GROUPS = 8;
const MAX_NAMED = 20;
const MAX_MESSAGE = 2000;

/**
 * Events that are alike but for their cluster are one paragraph. Each cluster's stay in their order, or one that has
 * failed again would read as resolved.
 */
function groupsOf(events: Event[]): Event[][] {
  const keys: string[] = [];
  const groups: Event[][] = [];
  const latest = new Map<string | undefined, number>();
  for (const event of events) {
    const { id, type, resolves, reason, rollout, stage, cluster } = event;
    const key = cluster === undefined ? id : JSON.stringify([type, resolves, reason, rollout, stage]);
    const found = keys.indexOf(key, latest.get(cluster));
    const index = found >= 0 ? found : keys.push(key) - 1;
    groups[index] ??= [];
    groups[index].push(event);
    latest.set(cluster, index);
  }
  return groups;
}

/** As many of these as one message has room for. */
export function fitInMessage(events: Event[]): Event[] {
  return groupsOf(events).slice(0, MAX_GROUPS).flat();
}

function heading({ type, reason, upgrade, rollout, stage, cluster, node }: Event): string {
  const place = Object.entries({ upgrade, rollout, stage, cluster, node })
    .flatMap(([part, name]) => (name === undefined ? [] : `${part} ${name}`))
    .join(", ");
  return `fleetroll: ${type}${reason ? ` (${reason})` : ""}${place && ` - ${place}`}`;
}

function paragraphOf(group: Event[]): string {
  const [first] = group;
  if (!first) return "";
  const { upgrade, by, note } = first;
  const message = first.message.length > MAX_MESSAGE ? excerpt(first.message, MAX_MESSAGE) : first.message;
  const names = [...new Set(group.flatMap(({ cluster }) => cluster ?? []))];
  if (names.length < 2)
    return [heading(first), message, by && `By ${by}${note ? `: ${excerpt(note)}` : ""}`].filter(Boolean).join("\n");
  return [
    `${heading({ ...first, cluster: undefined, node: undefined })}, ${count(names.length, "cluster")}`,
    listOf(names, MAX_NAMED),
    `The first: ${message}`,
    `To see each: fleetroll get events ${upgrade}`,
  ].join("\n");
}

/** Mentions and links are written between < and >, and a message may quote text from a pod or a server. */
function escaped(text: string): string {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/** Posts to an incoming webhook, whose URL is the credential. */
export async function prepareMessage(
  context: NotifierContext,
  { secret }: NotifierSettings["slack"],
  events: Event[],
): Promise<Post | WebProblem> {
  const values = await readStoredSecret(context, secret);
  if ("problem" in values) return values;
  const address = valueUnder(values, "url");
  if (address === undefined || !parseWebUrl(address)) {
    return { problem: `the Secret ${secret} holds no URL; put that of an incoming webhook under url` };
  }
  const text = escaped(groupsOf(events).map(paragraphOf).join("\n\n"));
  // Slack has no escape for * and _, so formatting is off.
  const message = { text, mrkdwn: false, unfurl_links: false, unfurl_media: false };
  return { address, headers: {}, body: JSON.stringify(message) };
}

export const slackNotifier: Notifier<NotifierSettings["slack"]> = {
  prepare: (context, settings, event) => prepareMessage(context, settings, [event]),
  describe: ({ secret }) => `Slack (Secret ${secret})`,
};
