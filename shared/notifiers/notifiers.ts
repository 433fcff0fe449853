import type { WebContext } from "../handler-context.ts";
import type { WebProblem } from "../http/request.ts";
import { type NotifierSettings, notifierKindOf } from "../model/notification.ts";
import type { Event } from "../model/records/event.ts";
import type { Notification } from "../model/upgrade.ts";
import type { SecretSource, SecretValues } from "../state/stored-secrets.ts";
import { alertmanagerNotifier } from "./alertmanager.ts";
import { type Post, type PostProblem, sendPost } from "./post.ts";
import { slackNotifier } from "./slack.ts";
import { webhookNotifier } from "./webhook.ts";

export type Sender = WebContext & SecretSource;

export interface NotifierContext extends Sender {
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
  alertmanager: alertmanagerNotifier,
};

export function notifierOf(target: Notification): Notifier<NotifierSettings[keyof NotifierSettings]> {
  return NOTIFIERS[notifierKindOf(target).kind];
}

export function describeTarget(target: Notification): string {
  return notifierOf(target).describe(notifierKindOf(target).settings);
}

/** Makes one attempt. Undefined if the target accepted it. */
export async function deliverEvent(
  context: Sender,
  target: Notification,
  event: Event,
): Promise<PostProblem | undefined> {
  const { settings } = notifierKindOf(target);
  const post = await notifierOf(target).prepare({ ...context, secret: target.secret }, settings, event);
  const answer = "problem" in post ? post : await sendPost(context, post);
  return "problem" in answer ? answer : undefined;
}
