import { shownUrl } from "../http/request.ts";
import type { CheckResult, CheckSettings } from "../model/check.ts";
import { CALL_DEADLINE_MS } from "../model/cluster-client.ts";
import type { CheckContext, CheckKind } from "./checks.ts";
import { openEndpoint } from "./endpoint.ts";

/**
 * Passes on a 2xx. No answer at all is a failure, or a service that an upgrade took down could never fail its cluster.
 * That is safe for a mistyped URL too, since a check that fails before the first node only blocks.
 */
async function evaluate(context: CheckContext, settings: CheckSettings["http"]): Promise<CheckResult> {
  const endpoint = await openEndpoint(context, settings.url);
  if ("problem" in endpoint) return { result: "unknown", message: endpoint.problem };
  const { url, headers } = endpoint;
  const answer = await context.web.request(url, { headers, maxBodyBytes: 0, timeoutMs: CALL_DEADLINE_MS });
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

export const httpCheck: CheckKind<CheckSettings["http"]> = { evaluate };
