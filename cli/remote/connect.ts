import { setTimeout as sleep } from "node:timers/promises";
import { InvalidResources, UserError } from "../../shared/errors.ts";
import { parseJson } from "../../shared/http/body.ts";
import { hostOf, isLoopback } from "../../shared/http/proxy.ts";
import { parseWebUrl, shownUrl, type WebAnswer, webRequest } from "../../shared/http/request.ts";
import { requestTooLarge } from "../../shared/http/server.ts";
import {
  type Api,
  buildApi,
  type Input,
  OPERATIONS,
  type Operation,
  type Output,
} from "../../shared/model/api/operations.ts";
import { errorReplySchema, fillPath, NO_SUCH_ROUTE, type Route } from "../../shared/model/api/routes.ts";
import { MAX_FILE_BYTES, MAX_REQUEST_BYTES } from "../../shared/model/limits.ts";
import { quoted, trimEnd } from "../../shared/text/wording.ts";
import { backoffMs } from "../../shared/time/backoff.ts";
import { MINUTE, SECOND } from "../../shared/time/clock.ts";
import { forRemote } from "../kubeconfig/share-login.ts";
import { type Login, type RemoteRequest, strictlyEncoded, tokenLogin } from "./login.ts";

const FUNCTION_URL = /^[^.]+\.lambda-url\.([^.]+)\.on\.(?:aws|amazonwebservices\.com\.cn|amazonwebservices\.eu)\.?$/;
const REGION = /^[a-z]+(?:-[a-z]+)+-\d+$/;

/** The region to sign for, or undefined if the server takes a token. */
export function signingRegion(server: URL, env: NodeJS.ProcessEnv): string | undefined {
  const { hostname, protocol } = server;
  const own = FUNCTION_URL.exec(hostname)?.[1];
  const region = own ?? (env.FLEETROLL_AWS_REGION?.trim() || undefined);
  if (region === undefined) {
    if (!hostname.includes(".lambda-url.")) return undefined;
    throw new UserError(
      `${hostname} looks like a Lambda function URL, but is in no AWS domain that fleetroll knows. If it is right, put its region in FLEETROLL_AWS_REGION.`,
    );
  }
  if (!REGION.test(region)) {
    const source = own === undefined ? "FLEETROLL_AWS_REGION" : "--server";
    throw new UserError(`${quoted(region)} in ${source} is not an AWS region, such as eu-west-1.`);
  }
  if (protocol !== "https:" && !isLoopback(hostOf(server)))
    throw new UserError("A request that is signed for AWS goes only over TLS. Start --server with https://.");
  return region;
}

/** Makes no request yet. */
export async function connectTo(address: string, env: NodeJS.ProcessEnv): Promise<{ api: Api; metered: boolean }> {
  const base = parseWebUrl(address);
  if (!base) throw new UserError("--server is not a URL. Write one like https://fleetroll.example.com:7600.");
  const server = shownUrl(base).replace(/\/$/, "");
  const region = signingRegion(base, env);
  const login =
    region === undefined
      ? tokenLogin(server, env.FLEETROLL_TOKEN)
      : (await import("./aws-login.ts")).awsLogin(server, region);
  return { api: remoteApi(base, server, login), metered: region !== undefined };
}

const READ_MS = 15 * SECOND;
/** An import and a preview wait for clusters. */
const WRITE_MS = 5 * MINUTE;
const MAX_REPLY_BYTES = 4 * MAX_FILE_BYTES;
const THROTTLED = 429;
const MAX_RETRIES = 4;
const BACKOFF = { firstMs: SECOND / 4, jitter: 0.5 };

function buildRequest(base: URL, route: Route, input: object): RemoteRequest {
  const { method } = route;
  const { path, fields } = fillPath(route, input, (value) => {
    // A URL treats these as relative path segments, however they are encoded.
    if (/^\.{0,2}$/.test(value)) throw new UserError(`${quoted(value)} is not a name.`);
    return strictlyEncoded(value);
  });
  const url = new URL(`${base.origin}${trimEnd(base.pathname, "/")}${path}`);
  if (method === "POST") {
    const body = JSON.stringify(Object.fromEntries(fields));
    return { method, url, body, headers: { "content-type": "application/json" } };
  }
  url.search = [...fields].map(([name, value]) => `${name}=${strictlyEncoded(String(value))}`).join("&");
  return { method, url, headers: {} };
}

async function send(login: Login, request: RemoteRequest, maxRetries: number, retry = 0): Promise<WebAnswer> {
  const { method, url, body } = request;
  const headers = await login.headersFor(request);
  const timeoutMs = method === "GET" ? READ_MS : WRITE_MS;
  const answer = await webRequest(url, { method, headers, body, timeoutMs, maxBodyBytes: MAX_REPLY_BYTES });
  if ("problem" in answer)
    throw new UserError(`Cannot reach the pipeline: ${answer.problem}. ${login.ifUnreachable}`, "unavailable");
  if (answer.status !== THROTTLED || retry === maxRetries) return answer;
  await sleep(backoffMs(retry, BACKOFF));
  return send(login, request, maxRetries, retry + 1);
}

function toUserError(answer: WebAnswer, route: Route, server: string, login: Login): UserError {
  const { status, body } = answer;
  const error = errorReplySchema.safeParse(parseJson(body)).data?.error;
  if (!error)
    return (
      login.gatewayError?.(answer) ??
      new UserError(
        `${server} answered ${status}, and not as fleetroll does. Check --server.`,
        status >= 500 || status === THROTTLED ? "unavailable" : "invalid",
      )
    );
  const { code, message, problems } = error;
  if (problems) return new InvalidResources(problems);
  // Not "not-found", which callers take to be about a resource.
  if (message === NO_SUCH_ROUTE)
    return new UserError(
      `${server} has no such route. Check --server, which takes no /v1, and that both have one version.`,
    );
  if (code === "unauthorized" || code === "forbidden") return new UserError(login.refusal(code, message, route.role));
  return code === "internal" || code === "too-often"
    ? new UserError(`${server}: ${message}`, "unavailable")
    : new UserError(message, code);
}

/** The API of a remote pipeline. `server` is its name in messages. */
function remoteApi(base: URL, server: string, login: Login): Api {
  const caller =
    <O extends Operation>(operation: O) =>
    async (input: Input<O>): Promise<Output<O>> => {
      const route = OPERATIONS[operation];
      const request = buildRequest(base, route, input);
      if (Buffer.byteLength(request.body ?? "") > MAX_REQUEST_BYTES) throw requestTooLarge();
      // Imports are sent many at a time, and are as safe to repeat as reads.
      const repeatable = route.method === "GET" || operation === "preview" || operation === "importCluster";
      const answer = await send(login, request, repeatable ? MAX_RETRIES : 0);
      if (answer.status >= 300) throw toUserError(answer, route, server, login);
      const reply = OPERATIONS[operation].output.safeParse(parseJson(answer.body));
      if (reply.success) return reply.data;
      throw new UserError(
        `${server} gave an answer that this fleetroll cannot read. Check --server, and that both have one version.`,
      );
    };

  return {
    ...buildApi(caller),
    async preview(input) {
      const clusters = input.clusters?.map(async (each) => ({
        ...each,
        credential: (await forRemote(each.credential)).credential,
      }));
      return caller("preview")({ ...input, clusters: clusters && (await Promise.all(clusters)) });
    },
    async importCluster(input) {
      const { credential, warnings } = await forRemote(input.credential);
      const imported = await caller("importCluster")({ ...input, credential });
      return { ...imported, warnings: [...warnings, ...imported.warnings] };
    },
  };
}
