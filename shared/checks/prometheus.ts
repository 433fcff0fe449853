import * as z from "zod";
import { parseJson } from "../http/body.ts";
import { shownUrl, type WebAnswer } from "../http/request.ts";
import type { CheckResult, CheckSettings } from "../model/check.ts";
import { CALL_DEADLINE_MS } from "../model/cluster-client.ts";
import { excerpt, listOf, trimEnd } from "../text/wording.ts";
import type { CheckContext, CheckKind } from "./checks.ts";
import { type CheckEndpoint, fillClusterName, openEndpoint } from "./endpoint.ts";

const QUERY_PATH = "/api/v1/query";
const MAX_REPLY_BYTES = 8 * 1024 * 1024;

const seriesSchema = z.object({ metric: z.record(z.string(), z.string()) });
const successSchema = z.object({
  status: z.literal("success"),
  warnings: z.array(z.string()).nullish(),
  /** VictoriaMetrics says so when some of its storage nodes did not answer. */
  isPartial: z.boolean().nullish(),
  data: z.discriminatedUnion("resultType", [
    z.object({ resultType: z.enum(["vector", "matrix"]), result: z.array(seriesSchema).nullable() }),
    z.object({ resultType: z.enum(["scalar", "string"]), result: z.tuple([z.number(), z.string()]) }),
  ]),
});
const errorSchema = z.object({ error: z.string() });

/** The query describes what is wrong, as an alert's does: it passes when it finds nothing. */
async function evaluate(context: CheckContext, settings: CheckSettings["prometheus"]): Promise<CheckResult> {
  const endpoint = await openEndpoint(context, settings.url);
  if ("problem" in endpoint) return { result: "unknown", message: endpoint.problem };
  const { url } = endpoint;
  const prefix = trimEnd(url.pathname, "/");
  url.pathname = prefix.endsWith(QUERY_PATH) ? prefix : `${prefix}${QUERY_PATH}`;
  // A cluster's name has only letters, digits, "-" and ".", so it cannot end a PromQL string.
  url.searchParams.set("query", fillClusterName(settings.query, context.clusterName));
  const headers = { accept: "application/json", ...endpoint.headers };
  const answer = await context.web.request(url, {
    headers,
    maxBodyBytes: MAX_REPLY_BYTES,
    timeoutMs: CALL_DEADLINE_MS,
  });
  if ("problem" in answer) return { result: "unknown", message: answer.problem };

  const body = parseJson(answer.body);
  const reply = answer.status === 200 ? successSchema.safeParse(body).data : undefined;
  if (reply) return judgeReply(reply, endpoint);
  const serverError = errorSchema.safeParse(body).data?.error;
  const detail = serverError ? `: ${excerpt(endpoint.mask(serverError), 300)}` : "";
  return {
    result: "unknown",
    message: `${shownUrl(url)} answered ${answer.status}${detail}; ${remedyFor(answer, serverError)}`,
  };
}

function judgeReply(
  { data, warnings, isPartial }: z.output<typeof successSchema>,
  { mask }: CheckEndpoint,
): CheckResult {
  switch (data.resultType) {
    case "vector":
    case "matrix": {
      const found = (data.result ?? []).map(formatSeries).sort();
      if (found.length === 0) break;
      const names = found.map((name, index) => (index < 3 ? excerpt(mask(name), 170) : name));
      return { result: "fail", message: `the query finds ${listOf(names, 3)}` };
    }
    case "scalar": {
      const value = Number.parseFloat(data.result[1].replace("Inf", "Infinity"));
      if (value === 0) break;
      if (!Number.isNaN(value)) return { result: "fail", message: `the query gives ${value}, and only 0 passes` };
      return { result: "unknown", message: "the query gives NaN; check that the series which it reads exist" };
    }
    case "string":
      return { result: "unknown", message: "the query gives a string; write one that finds the series at fault" };
  }
  // Thanos and remote read only warn when a store is down, and finding nothing in part of the data proves nothing.
  // A "PromQL warning" says that series were left out of the result.
  const warning = warnings?.find((each) => !each.startsWith("PromQL info:"));
  const caveat = warning ?? (isPartial ? "the reply is marked isPartial; check the server's storage nodes" : undefined);
  if (caveat === undefined) return { result: "pass" };
  return {
    result: "unknown",
    message: `the query finds nothing, but may have missed data: ${excerpt(mask(caveat), 300)}`,
  };
}

function formatSeries({ metric }: z.output<typeof seriesSchema>): string {
  const { __name__: name = "", ...labels } = metric;
  const pairs = Object.entries(labels).map(([label, value]) => `${label}=${JSON.stringify(value)}`);
  return name && pairs.length === 0 ? name : `${name}{${pairs.join(",")}}`;
}

function remedyFor({ status }: WebAnswer, serverError: string | undefined): string {
  if (status === 401 || status === 403) return "name a Secret with a login that it accepts in secret";
  if (status === 429 || status >= 500) return "wait for it, or check its health";
  if (serverError) return "correct the query";
  return "that is no result of a query, so check that url is the address of Prometheus itself";
}

export const prometheusCheck: CheckKind<CheckSettings["prometheus"]> = { evaluate };
