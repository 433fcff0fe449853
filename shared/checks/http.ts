import type { Web } from "../handler-context.ts";
import { shownUrl } from "../http/request.ts";
import type { CheckResult } from "../model/check-result.ts";
import { CALL_DEADLINE_MS } from "../model/cluster-client.ts";
import type { Login } from "./login.ts";

/**
 * No answer at all fails, or a shop that an upgrade took down could never fail its cluster. A mistyped address does no
 * harm by that: a check that fails before the first node only blocks.
 */
export async function askHttp(web: Web, url: URL, { headers }: Login): Promise<CheckResult> {
  const answer = await web.request(url, { headers, maxBodyBytes: 0, timeoutMs: CALL_DEADLINE_MS });
  if ("problem" in answer) return { result: "fail", message: answer.problem };
  const { status } = answer;
  if (status >= 200 && status < 300) return { result: "pass" };
  return { result: "fail", message: `${shownUrl(url)} answered ${status}${hintFor(status)}` };
}

function hintFor(status: number): string {
  if (status >= 300 && status < 400) return "; a redirect is not followed, so name the URL that it leads to";
  if (status === 401 || status === 403) return "; if it needs a login, name a Secret that holds one in secret";
  return "";
}
