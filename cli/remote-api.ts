import { parseJson } from "../shared/kube/http/read-body.ts";
import { type Api, type Input, type Operation, type Output, SCHEMAS } from "../shared/model/api/operations.ts";
import { errorReplySchema, NO_SUCH_ROUTE, pathFieldsOf, ROUTES, type Route } from "../shared/model/api/routes.ts";
import { MINUTE, SECOND } from "../shared/model/clock.ts";
import { refuseLocalOnly } from "../shared/model/credential.ts";
import { InvalidResources, UserError } from "../shared/model/errors.ts";
import { formatLimit, MAX_FILE_BYTES, MAX_REQUEST_BYTES } from "../shared/model/limits.ts";
import { quoted } from "../shared/model/names.ts";
import { parseWebUrl, shownUrl, type WebAnswer, webRequest } from "../shared/web-calls/request.ts";

const READ_MS = 15 * SECOND;
/** An import and a preview wait for clusters. */
const WRITE_MS = 5 * MINUTE;
const MAX_REPLY_BYTES = 4 * MAX_FILE_BYTES;

function requestOf(base: URL, route: Route, input: object): { url: URL; body?: string } {
  const fields = new Map<string, unknown>(Object.entries(input).filter(([, value]) => value !== undefined));
  let { path } = route;
  for (const field of pathFieldsOf(route)) {
    const value = String(fields.get(field));
    // A URL reads these as steps along its path, however they are encoded.
    if (/^\.{0,2}$/.test(value)) throw new UserError(`${quoted(value)} is not a name.`);
    path = path.replace(`{${field}}`, () => encodeURIComponent(value));
    fields.delete(field);
  }
  const url = new URL(`${base.origin}${base.pathname.replace(/\/+$/, "")}${path}`);
  if (route.method === "POST") return { url, body: JSON.stringify(Object.fromEntries(fields)) };
  for (const [name, value] of fields) url.searchParams.set(name, String(value));
  return { url };
}

function errorIn({ status, body }: WebAnswer, server: string): UserError {
  const error = errorReplySchema.safeParse(parseJson(body)).data?.error;
  if (!error)
    return new UserError(
      `${server} answered ${status}, and not as fleetroll does. Check --server.`,
      status >= 500 ? "unavailable" : "invalid",
    );
  const { code, message, problems } = error;
  if (problems) return new InvalidResources(problems);
  // Not "not-found", which callers take to be about a resource.
  if (message === NO_SUCH_ROUTE)
    return new UserError(
      `${server} has no such route. Check --server, which takes no /v1, and that both have one version.`,
    );
  if (code === "unauthorized" || code === "forbidden")
    return new UserError(`${server}: ${message} Check FLEETROLL_TOKEN.`);
  return code === "internal" ? new UserError(`${server}: ${message}`, "unavailable") : new UserError(message, code);
}

/** The API of a `serve` somewhere else. */
export function remoteApi(address: string, givenToken: string | undefined): Api {
  const base = parseWebUrl(address);
  if (!base) throw new UserError("--server is not a URL. Write one like https://fleetroll.example.com:7600.");
  const server = shownUrl(base).replace(/\/$/, "");
  const token = givenToken?.trim();
  if (!token) throw new UserError(`${server} needs a token. Put it in FLEETROLL_TOKEN.`);
  if (/[^!-~]/.test(token))
    throw new UserError("FLEETROLL_TOKEN has a space or another character that no token has. Copy it again.");

  const caller =
    <O extends Operation>(operation: O) =>
    async (input: Input<O>): Promise<Output<O>> => {
      const route = ROUTES[operation];
      const { url, body } = requestOf(base, route, input);
      if (body !== undefined && Buffer.byteLength(body) > MAX_REQUEST_BYTES) {
        throw new UserError(
          `The request is past the limit of ${formatLimit(MAX_REQUEST_BYTES)}. Send it in several parts.`,
          "too-large",
        );
      }
      const headers = {
        authorization: `Bearer ${token}`,
        ...(body !== undefined && { "content-type": "application/json" }),
      };
      const timeoutMs = route.method === "GET" ? READ_MS : WRITE_MS;
      const answer = await webRequest(url, {
        method: route.method,
        headers,
        body,
        timeoutMs,
        maxBodyBytes: MAX_REPLY_BYTES,
      });
      if ("problem" in answer)
        throw new UserError(
          `Cannot reach the pipeline: ${answer.problem}. Check --server, and that serve runs.`,
          "unavailable",
        );
      if (answer.status >= 300) throw errorIn(answer, server);
      const reply = SCHEMAS[operation].output.safeParse(parseJson(answer.body));
      if (reply.success) return reply.data;
      throw new UserError(
        `${server} gave an answer that this fleetroll cannot read. Check --server, and that both have one version.`,
      );
    };

  return {
    apply: caller("apply"),
    // The server would refuse these too, but they are not even sent.
    async preview(input) {
      for (const { credential } of input.clusters ?? []) refuseLocalOnly(credential);
      return caller("preview")(input);
    },
    async importCluster(input) {
      refuseLocalOnly(input.credential);
      return caller("importCluster")(input);
    },
    delete: caller("delete"),
    clusterChanged: caller("clusterChanged"),
    status: caller("status"),
    explain: caller("explain"),
    listClusters: caller("listClusters"),
    listPlans: caller("listPlans"),
    listUpgrades: caller("listUpgrades"),
    listRollouts: caller("listRollouts"),
    listNodes: caller("listNodes"),
    listEvents: caller("listEvents"),
    pause: caller("pause"),
    resume: caller("resume"),
    pauseAll: caller("pauseAll"),
    resumeAll: caller("resumeAll"),
    abort: caller("abort"),
    approve: caller("approve"),
    retry: caller("retry"),
    skip: caller("skip"),
    createToken: caller("createToken"),
    listTokens: caller("listTokens"),
    revokeToken: caller("revokeToken"),
  };
}
