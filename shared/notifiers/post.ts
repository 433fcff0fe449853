import type { WebContext } from "../handler-context.ts";
import { parseWebUrl, type WebAnswer, type WebProblem } from "../http/request.ts";
import { HOUR, SECOND } from "../time/clock.ts";

export interface Post {
  address: string;
  headers: Record<string, string>;
  /** JSON. */
  body: string;
}

export interface PostProblem extends WebProblem {
  /** How long the receiver has asked to be left alone. */
  retryAfterMs?: number;
}

const MAX_RETRY_AFTER_MS = HOUR;

/** The header has seconds or a date. */
function retryAfterMs(header: string | undefined, now: number): number | undefined {
  const ms = /^\d+$/.test(header ?? "") ? Number(header) * SECOND : Date.parse(header ?? "") - now;
  return ms > 0 ? Math.min(ms, MAX_RETRY_AFTER_MS) : undefined;
}

/** The reply's body is never read: it might repeat the URL's path, which can be a credential. */
export async function sendPost(
  { web, clock }: Pick<WebContext, "web" | "clock">,
  { address, headers, body }: Post,
): Promise<WebAnswer | PostProblem> {
  const url = parseWebUrl(address);
  if (!url) return { problem: "its address is not a URL; correct it" };
  const answer = await web.request(url, {
    method: "POST",
    headers: { "content-type": "application/json", ...headers },
    body,
    maxBodyBytes: 0,
  });
  if ("problem" in answer || (answer.status >= 200 && answer.status < 300)) return answer;
  return {
    problem: `${url.host} answered ${answer.status}${hintForStatus(answer.status)}`,
    retryAfterMs: retryAfterMs(answer.headers["retry-after"], clock.now()),
  };
}

export function hintForStatus(status: number): string {
  if (status === 408 || status === 429 || status >= 500) return "";
  if (status >= 400) return "; check its URL and its Secret";
  return "; a redirect is not followed, so name the URL that it leads to";
}
