import { createHmac } from "node:crypto";
import { parseWebUrl, type WebProblem } from "../http/request.ts";
import type { NotifierSettings } from "../model/notification.ts";
import type { Event } from "../model/records/event.ts";
import { URL_LOST } from "../secrets/urls.ts";
import { openUrl } from "../state/sealed.ts";
import { readStoredSecret, type SecretSource, type SecretValues, valueUnder } from "../state/stored-secrets.ts";
import { isoTime, SECOND } from "../time/clock.ts";
import type { Notifier, NotifierContext } from "./notifiers.ts";
import type { Post } from "./post.ts";

const ENCODED_KEY_PREFIX = "whsec_";
const BASE64 = /^[A-Za-z0-9+/]{2,}={0,2}$/;
const MAKE_A_KEY = `echo "${ENCODED_KEY_PREFIX}$(openssl rand -base64 32)"`;

async function prepare(context: NotifierContext, url: string, event: Event): Promise<Post | WebProblem> {
  const address = await openUrl(context, url, "webhook");
  if (address === undefined) return { problem: `its URL ${URL_LOST}; apply the Upgrade again` };
  const { type, at, ...data } = event;
  const body = JSON.stringify({ type, timestamp: isoTime(at), data });
  const signed = await signedHeaders(context, event.id, body);
  return "problem" in signed ? signed : { address, ...signed, body };
}

/** Follows Standard Webhooks: the id is the same for every attempt, and the header's time is that of this attempt. */
export async function signedHeaders(
  context: NotifierContext,
  id: string,
  body: string,
): Promise<Pick<Post, "headers"> | WebProblem> {
  const sentAt = String(Math.floor(context.clock.now() / SECOND));
  const headers = { "webhook-id": id, "webhook-timestamp": sentAt };
  if (context.secret === undefined) return { headers };

  const key = await signingKey(context, context.secret);
  if ("problem" in key) return key;
  const signature = createHmac("sha256", key).update(`${id}.${sentAt}.${body}`).digest("base64");
  return { headers: { ...headers, "webhook-signature": `v1,${signature}` } };
}

async function signingKey(context: SecretSource, name: string): Promise<Buffer | WebProblem> {
  const values = await readStoredSecret(context, name);
  if ("problem" in values) return values;
  const key = valueUnder(values, "key", "secret");
  if (key === undefined) return { problem: `the Secret ${name} holds no signing key; put one under key` };
  if (!key.startsWith(ENCODED_KEY_PREFIX)) return Buffer.from(key);
  const encoded = key.slice(ENCODED_KEY_PREFIX.length);
  if (BASE64.test(encoded)) return Buffer.from(encoded, "base64");
  return { problem: `the key in the Secret ${name} is not base64 after its ${ENCODED_KEY_PREFIX}; copy it again` };
}

/** Why the Standard Webhooks libraries cannot use this Secret's key as it is written, as the end of a sentence. */
function problemWithKey(values: SecretValues): string | undefined {
  const key = valueUnder(values, "key", "secret");
  if (key === undefined) return `holds no signing key, so nothing is sent. Put one under key, made by: ${MAKE_A_KEY}`;
  if (!key.startsWith(ENCODED_KEY_PREFIX)) {
    return `has a key without ${ENCODED_KEY_PREFIX}. It is used as it is written, but the Standard Webhooks libraries decode a key from base64, and so reject the signature. To verify it, give them the output of: echo "${ENCODED_KEY_PREFIX}$(printf %s "$KEY" | openssl base64 -A)". Or replace it by: ${MAKE_A_KEY}`;
  }
  const encoded = key.slice(ENCODED_KEY_PREFIX.length);
  if (!BASE64.test(encoded))
    return `has a key that is not base64 after its ${ENCODED_KEY_PREFIX}, so nothing is sent. Copy it again, or replace it by: ${MAKE_A_KEY}`;
  return encoded.length % 4 === 0
    ? undefined
    : `has a key whose base64 is not padded, which some Standard Webhooks libraries refuse. To verify it, add = until what follows ${ENCODED_KEY_PREFIX} has a multiple of 4 characters.`;
}

export const webhookNotifier: Notifier<NotifierSettings["webhook"]> = {
  prepare,
  describe(url) {
    const host = parseWebUrl(url)?.host;
    return host ? `the webhook at ${host}` : "the webhook";
  },
  checkSecret(name, values) {
    const problem = problemWithKey(values);
    return problem && `The Secret ${name}, which signs a webhook, ${problem}`;
  },
};
