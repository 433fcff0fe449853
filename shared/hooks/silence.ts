// Alertmanager chooses a silence's id, so one that was created just before a crash has none on record. Every call
// therefore finds the hook's silences by their comment, and leaves one of them, or none.

import * as z from "zod";
import { type Login, loadLogin } from "../checks/endpoint.ts";
import { HOOK_CALL, type HookResult, hookTimeoutMs } from "../engine/hooks.ts";
import { parseJson } from "../http/body.ts";
import type { WebAnswer, WebProblem, WebRequest } from "../http/request.ts";
import { fillVariables, type HookSettings } from "../model/hook.ts";
import { CONTROLLER_NAME } from "../model/labels.ts";
import { type Matcher, OWN_ALERT_PREFIX, parseMatcher } from "../model/matchers.ts";
import { alertmanagerUrl } from "../notifiers/alertmanager.ts";
import { hintForStatus } from "../notifiers/post.ts";
import { HOUR, isoTime, SECOND } from "../time/clock.ts";
import type { HookContext, HookKind } from "./hooks.ts";
import { openHookUrl } from "./url.ts";

const REQUEST_MS = 5 * SECOND;
const MAX_LIST_BYTES = 16 * 1024 * 1024;
const NOT_OWN_ALERTS: Matcher = { name: "alertname", value: `${OWN_ALERT_PREFIX}.*`, isRegex: true, isEqual: false };

const silencesSchema = z.array(
  z.object({ id: z.string(), comment: z.string(), startsAt: z.string(), status: z.object({ state: z.string() }) }),
);
type Silence = z.infer<typeof silencesSchema>[number];

interface Alertmanager {
  context: HookContext;
  base: URL;
  login: Login;
}

function matchersOf({ variables }: HookContext, { matchers }: HookSettings["silence"]): Matcher[] {
  return matchers.flatMap((text) => {
    const matcher = parseMatcher(text);
    const asText = (value: string): string => (matcher?.isRegex ? value.replaceAll(/[^\w-]/g, "\\$&") : value);
    return matcher ? { ...matcher, value: fillVariables(matcher.value, variables, asText) } : [];
  });
}

/** An error's body is never shown: it might repeat the login. */
async function request(
  { context, login }: Alertmanager,
  url: URL,
  options: WebRequest,
): Promise<WebAnswer | WebProblem> {
  // By then another worker may have been given the same call.
  if (context.clock.now() + REQUEST_MS > context.call.sentAt + HOOK_CALL.lostMs) return { problem: "it took too long" };
  const headers = { ...login.headers, ...options.headers };
  const answer = await context.web.request(url, { maxBodyBytes: 0, timeoutMs: REQUEST_MS, ...options, headers });
  if ("problem" in answer || (answer.status >= 200 && answer.status < 300)) return answer;
  const hint = answer.status === 400 ? "; check its matchers" : hintForStatus(answer.status);
  return { problem: `${url.host} answered ${answer.status}${hint}` };
}

/** Those that have not expired, the oldest first, and the time by Alertmanager's clock. */
async function listOwn(
  server: Alertmanager,
  matchers: Matcher[],
): Promise<{ silences: Silence[]; now: number } | WebProblem> {
  const { call, clock } = server.context;
  const url = alertmanagerUrl(server.base, "silences");
  // This only shortens the list, so it leaves out values that versions of Alertmanager unquote differently.
  for (const { name, value, isRegex, isEqual } of matchers)
    if (isEqual && !isRegex && /^[\w.:/-]+$/.test(value)) url.searchParams.append("filter", `${name}="${value}"`);
  const answer = await request(server, url, { maxBodyBytes: MAX_LIST_BYTES });
  if ("problem" in answer) return answer;
  const listed = silencesSchema.safeParse(parseJson(answer.body)).data;
  if (!listed) return { problem: `${url.host} did not answer as Alertmanager does; give its base URL` };
  const own = listed.filter(({ comment, status }) => comment.includes(call.id) && status.state !== "expired");
  // The header is cut to the second.
  const now = Date.parse(answer.headers.date ?? "") + SECOND || clock.now();
  return { silences: own.toSorted((a, b) => a.startsAt.localeCompare(b.startsAt) || a.id.localeCompare(b.id)), now };
}

function renew(
  server: Alertmanager,
  matchers: Matcher[],
  kept: Silence | undefined,
  now: number,
): Promise<WebAnswer | WebProblem> {
  const { call, variables } = server.context;
  const body = JSON.stringify({
    id: kept?.id,
    matchers: [...matchers, NOT_OWN_ALERTS],
    // Alertmanager moves a start in the past up to its own time, and replaces a silence whose start changes.
    startsAt: kept?.startsAt ?? isoTime(now - HOUR),
    endsAt: isoTime(now + hookTimeoutMs(call.hook)),
    createdBy: CONTROLLER_NAME,
    comment: `Upgrade ${variables.UPGRADE} has nodes in progress in cluster ${variables.CLUSTER}. Hook ${call.hook.name}, id ${call.id}.`,
  });
  return request(server, alertmanagerUrl(server.base, "silences"), {
    method: "POST",
    headers: { "content-type": "application/json" },
    body,
  });
}

async function reconcile(context: HookContext, settings: HookSettings["silence"]): Promise<WebProblem | undefined> {
  const { hook, purpose } = context.call;
  const [base, login] = await Promise.all([openHookUrl(context, settings.url), loadLogin(context, hook.secret)]);
  if ("problem" in base) return base;
  if ("problem" in login) return login;
  const [server, matchers] = [{ context, base, login }, matchersOf(context, settings)];
  const own = await listOwn(server, matchers);
  if ("problem" in own) return own;
  const wanted = purpose === "silence";
  const answers = await Promise.all([
    ...(wanted ? [renew(server, matchers, own.silences[0], own.now)] : []),
    ...own.silences
      .slice(wanted ? 1 : 0)
      .map(({ id }) =>
        request(server, alertmanagerUrl(base, `silence/${encodeURIComponent(id)}`), { method: "DELETE" }),
      ),
  ]);
  return answers.find((answer) => "problem" in answer);
}

async function call(context: HookContext, settings: HookSettings["silence"]): Promise<HookResult> {
  const failure = await reconcile(context, settings);
  return failure ? { result: "problem", problem: failure.problem } : { result: "passed" };
}

export const silenceHook: HookKind<HookSettings["silence"]> = { call };
