import type { Web } from "../handler-context.ts";
import { parseWebUrl, type WebProblem } from "../http/request.ts";

export interface Post {
  address: string;
  headers: Record<string, string>;
  /** JSON. */
  body: string;
}

/** Undefined when it was taken. The reply's body is never read: it might repeat the path, which can be a credential. */
export async function send(web: Web, { address, headers, body }: Post): Promise<WebProblem | undefined> {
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
  return status >= 200 && status < 300 ? undefined : { problem: `${url.host} answered ${status}${hintFor(status)}` };
}

function hintFor(status: number): string {
  if (status === 408 || status === 429 || status >= 500) return "";
  if (status >= 400) return "; check its URL and its Secret";
  return "; a redirect is not followed, so name the URL that it leads to";
}
