import type { Web, WebContext } from "../handler-context.ts";
import { parseWebUrl, type WebProblem } from "../http/request.ts";
import { type NotifierSettings, notifierKindOf } from "../model/notification.ts";
import type { Event } from "../model/records/event.ts";
import type { Notification } from "../model/upgrade.ts";
import type { SecretSource, SecretValues } from "../state/stored-secrets.ts";
import { slackNotifier } from "./slack.ts";
import { webhookNotifier } from "./webhook.ts";

export interface Post {
  address: string;
  headers: Record<string, string>;
  /** JSON. */
  body: string;
}

export interface NotifierContext extends WebContext, SecretSource {
  /** The name of the Secret in the target's own field `secret`. */
  secret: string | undefined;
}

export interface Notifier<Settings> {
  prepare(context: NotifierContext, settings: Settings, event: Event): Promise<Post | WebProblem>;
  /** Names the target in a warning, without any credential. */
  describe(settings: Settings): string;
  /** A warning for `apply`, if something is wrong with the Secret that the target's `secret` names. */
  checkSecret?(name: string, values: SecretValues): string | undefined;
}

/**
 * The kinds of notifier. To add one, add its settings to the schema in shared/model/notification.ts, write one file
 * here that exports a Notifier, and add its line below, which the type checker asks for.
 */
const NOTIFIERS: { [Kind in keyof NotifierSettings]: Notifier<NotifierSettings[Kind]> } = {
  webhook: webhookNotifier,
  slack: slackNotifier,
};

export function notifierOf(target: Notification): Notifier<NotifierSettings[keyof NotifierSettings]> {
  return NOTIFIERS[notifierKindOf(target).kind];
}

export function describeTarget(target: Notification): string {
  return notifierOf(target).describe(notifierKindOf(target).settings);
}

/** Makes one attempt. Undefined if the target accepted it. */
export async function deliverEvent(
  context: WebContext & SecretSource,
  target: Notification,
  event: Event,
): Promise<WebProblem | undefined> {
  const { settings } = notifierKindOf(target);
  const post = await notifierOf(target).prepare({ ...context, secret: target.secret }, settings, event);
  return "problem" in post ? post : sendPost(context.web, post);
}

/** The reply's body is never read: it might repeat the URL's path, which can be a credential. */
export async function sendPost(web: Web, { address, headers, body }: Post): Promise<WebProblem | undefined> {
  const url = parseWebUrl(address);
  if (!url) return { problem: "its address is not a URL; correct it" };
  const answer = await web.request(url, {
    method: "POST",
    headers: { "content-type": "application/json", ...headers },
    body,
    maxBodyBytes: 0,
  });
  if ("problem" in answer) return answer;
  const { status } = answer;
  return status >= 200 && status < 300
    ? undefined
    : { problem: `${url.host} answered ${status}${hintForStatus(status)}` };
}

export function hintForStatus(status: number): string {
  if (status === 408 || status === 429 || status >= 500) return "";
  if (status >= 400) return "; check its URL and its Secret";
  return "; a redirect is not followed, so name the URL that it leads to";
}
