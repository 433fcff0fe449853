import { randomUUID } from "node:crypto";
import { InvalidResources, UserError } from "../../shared/errors.ts";
import { parseJson } from "../../shared/http/body.ts";
import { packBody } from "../../shared/http/packed-body.ts";
import type { WebAnswer, WebProblem, WebRequest } from "../../shared/http/request.ts";
import { requestTooLarge } from "../../shared/http/server.ts";
import { type Setback, setbackOf, type Timing, withAttempts } from "../../shared/model/api/attempts.ts";
import {
  type Api,
  buildApi,
  type Input,
  OPERATIONS,
  type Operation,
  type Output,
} from "../../shared/model/api/operations.ts";
import { isOrder, type OrderId, orderHeaders, stopsRollouts } from "../../shared/model/api/orders.ts";
import { errorReplySchema, fillPath, NO_SUCH_ROUTE, type Route } from "../../shared/model/api/routes.ts";
import { MAX_FILE_BYTES, MAX_REQUEST_BYTES } from "../../shared/model/limits.ts";
import { quoted, trimEnd } from "../../shared/text/wording.ts";
import { MINUTE, SECOND } from "../../shared/time/clock.ts";
import { forRemote } from "../kubeconfig/share-login.ts";
import { AdaptiveLimit } from "./adaptive-limit.ts";
import { type Login, type RemoteRequest, strictlyEncoded } from "./login.ts";

/** All that the client needs of the world, so that it also runs on simulated time. */
export interface Transport extends Timing {
  request(url: URL, request: WebRequest): Promise<WebAnswer | WebProblem>;
  /** Tells the user why a command takes long. */
  onDelay?(message: string): void;
}

const READ_MS = 15 * SECOND;
/** An import and a preview wait for clusters. */
const WRITE_MS = 5 * MINUTE;
/** A pause waits up to 30 s for actions in flight. A connection that has gone silent must not hold it up for long. */
const PAUSE_MS = MINUTE;
const MAX_REPLY_BYTES = 4 * MAX_FILE_BYTES;
const THROTTLED = 429;
const TELL_AFTER_MS = 3 * SECOND;

/** A second of these does no harm even where keys are ignored, so they do not wait to learn whether they are. */
const HARMLESS_TWICE: Operation[] = ["pause", "pauseAll", "importCluster"];

function buildRequest(base: URL, route: Route, input: object): RemoteRequest {
  const { method } = route;
  const { path, fields } = fillPath(route, input, (value) => {
    // A URL treats these as relative path segments, however they are encoded.
    if (/^\.{0,2}$/.test(value)) throw new UserError(`${quoted(value)} is not a name.`);
    return strictlyEncoded(value);
  });
  const url = new URL(`${base.origin}${trimEnd(base.pathname, "/")}${path}`);
  if (method === "POST") {
    const body = packBody(JSON.stringify(Object.fromEntries(fields)));
    return { method, url, body, headers: { "content-type": "application/json" } };
  }
  url.search = [...fields].map(([name, value]) => `${name}=${strictlyEncoded(String(value))}`).join("&");
  return { method, url, headers: {} };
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

type Outcome = WebAnswer | WebProblem;

function isThrottled(outcome: Outcome): boolean {
  return "status" in outcome && outcome.status === THROTTLED;
}

/** The client of a remote pipeline. It repeats calls, and makes fewer at once while it is throttled. */
export class RemoteClient {
  readonly #base: URL;
  readonly #server: string;
  readonly #login: Login;
  readonly #transport: Transport;
  readonly #limit = new AdaptiveLimit();
  #honoursKeys: boolean | undefined;
  #told = false;

  /** `server` is its name in messages. */
  constructor(base: URL, server: string, login: Login, transport: Transport) {
    this.#base = base;
    this.#server = server;
    this.#login = login;
    this.#transport = transport;
  }

  /** With an `id`, it passes on an order that somebody else gave. Otherwise each order gets a new key. */
  api(id?: OrderId): Api {
    return {
      ...buildApi((operation) => (input) => this.#call(operation, input, id)),
      preview: async (input) => {
        const clusters = input.clusters?.map(async (each) => ({
          ...each,
          credential: (await forRemote(each.credential)).credential,
        }));
        return this.#call("preview", { ...input, clusters: clusters && (await Promise.all(clusters)) });
      },
      importCluster: async (input) => {
        const { credential, warnings } = await forRemote(input.credential);
        const imported = await this.#call("importCluster", { ...input, credential }, id);
        return { ...imported, warnings: [...warnings, ...imported.warnings] };
      },
    };
  }

  async #call<O extends Operation>(operation: O, input: Input<O>, id?: OrderId): Promise<Output<O>> {
    const route = OPERATIONS[operation];
    const request = buildRequest(this.#base, route, input);
    if (Buffer.byteLength(request.body ?? "") > MAX_REQUEST_BYTES) throw requestTooLarge();
    const outcome = await this.#send(operation, request, id);
    if ("problem" in outcome) {
      const doubt = "The order may have been carried out: fleetroll get events shows whether it was.";
      const advice = outcome.lost && isOrder(operation) ? doubt : this.#login.ifUnreachable;
      throw new UserError(`Cannot reach the pipeline: ${outcome.problem}. ${advice}`, "unavailable");
    }
    if (outcome.status >= 300) throw toUserError(outcome, route, this.#server, this.#login);
    const reply = route.output.safeParse(parseJson(outcome.body));
    if (reply.success) return reply.data;
    throw new UserError(
      `${this.#server} gave an answer that this fleetroll cannot read. Check --server, and that both have one version.`,
    );
  }

  /** Asked before the first attempt: a connection is also lost when an older server is replaced by a newer. */
  async #isSafeTwice(operation: Operation): Promise<boolean> {
    if (!isOrder(operation) || HARMLESS_TWICE.includes(operation)) return true;
    if (this.#honoursKeys !== undefined) return this.#honoursKeys;
    const route = OPERATIONS.whoAmI;
    const outcome = await this.#attempts(operation, buildRequest(this.#base, route, {}), true, () => ({}));
    if ("problem" in outcome)
      throw new UserError(`Cannot reach the pipeline: ${outcome.problem}. ${this.#login.ifUnreachable}`, "unavailable");
    if (outcome.status >= 300) throw toUserError(outcome, OPERATIONS[operation], this.#server, this.#login);
    this.#honoursKeys = route.output.safeParse(parseJson(outcome.body)).data?.idempotencyKeys === true;
    return this.#honoursKeys;
  }

  async #send(operation: Operation, request: RemoteRequest, id: OrderId = { key: randomUUID() }): Promise<Outcome> {
    const { clock } = this.#transport;
    const givenAt = clock.now() - (id.ageMs ?? 0);
    const safeTwice = await this.#isSafeTwice(operation);
    if (id.ageMs !== undefined && !safeTwice) {
      throw new UserError(
        `${this.#server} is too old to tell a repeat from a new order. fleetroll get events shows whether this one was carried out.`,
        "conflict",
      );
    }
    // Its age counts from when the user gave it, since the wait for the answer above may have been long too.
    const headers = (): Record<string, string> => orderHeaders({ key: id.key, ageMs: clock.now() - givenAt });
    return this.#attempts(operation, request, safeTwice, isOrder(operation) ? headers : () => ({}));
  }

  async #attempts(
    operation: Operation,
    request: RemoteRequest,
    safeTwice: boolean,
    headersNow: () => Record<string, string>,
  ): Promise<Outcome> {
    const { method, url, body } = request;
    const urgent = stopsRollouts(operation);
    const timeoutMs = method === "GET" ? READ_MS : urgent && operation !== "abort" ? PAUSE_MS : WRITE_MS;
    const send = async (): Promise<Outcome> => {
      const headers = await this.#login.headersFor({ ...request, headers: { ...request.headers, ...headersNow() } });
      return this.#transport.request(url, { method, headers, body, timeoutMs, maxBodyBytes: MAX_REPLY_BYTES });
    };
    let inDoubt = false;
    const outcome = await withAttempts(this.#transport, operation, async (ageMs) => {
      const result = await (urgent ? send() : this.#limit.run(send, isThrottled));
      const setback = this.#setbackOf(result, ageMs !== undefined);
      inDoubt ||= setback?.kind === "in-doubt" && ("status" in result || result.lost === true);
      if (setback?.kind === "in-doubt" && !safeTwice) return { result };
      if (setback && (ageMs ?? 0) >= TELL_AFTER_MS) this.#tell(result);
      return { result, setback };
    });
    // The last attempt did not arrive, but an earlier one may have.
    if (inDoubt && method !== "GET" && isThrottled(outcome)) return { problem: "it is throttling calls", lost: true };
    return inDoubt && method !== "GET" && "problem" in outcome ? { ...outcome, lost: true } : outcome;
  }

  /** A server that cannot be reached at the first attempt is probably the wrong one. Later, it may be restarting. */
  #setbackOf(outcome: Outcome, repeated: boolean): Setback | undefined {
    if ("problem" in outcome) return outcome.lost || repeated ? { kind: "in-doubt" } : undefined;
    const { status, headers, body } = outcome;
    if (status < 400) return undefined;
    const own = errorReplySchema.safeParse(parseJson(body)).success;
    return setbackOf(status, own, headers["retry-after"], this.#transport.clock.now());
  }

  #tell(outcome: Outcome): void {
    if (this.#told) return;
    this.#told = true;
    const cause = "problem" in outcome ? outcome.problem : `${this.#server} answers ${outcome.status}`;
    this.#transport.onDelay?.(`Still trying: ${cause}.`);
  }
}
