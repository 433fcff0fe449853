import type { Hono, HonoRequest } from "hono";
import * as z from "zod";
import { InvalidResources, UserError } from "../../../shared/errors.ts";
import { parseJson } from "../../../shared/http/body.ts";
import { unpackBody } from "../../../shared/http/packed-body.ts";
import { type Caller, type Exchange, type HttpEnv, readBody, refuse } from "../../../shared/http/server.ts";
import {
  type Api,
  type ImportInput,
  OPERATION_NAMES,
  OPERATIONS,
  type Operation,
  type Output,
  parseInput,
} from "../../../shared/model/api/operations.ts";
import { isOrder, type OrderId, OrderUnfinished, parseOrderHeaders } from "../../../shared/model/api/orders.ts";
import { NO_SUCH_ROUTE } from "../../../shared/model/api/routes.ts";
import { refuseLocalOnly } from "../../../shared/model/credential.ts";
import { exceedsJsonLimits, MAX_NESTING, MAX_REQUEST_VALUES } from "../../../shared/model/limits.ts";
import type { Role } from "../../../shared/model/records/token.ts";
import { allows } from "../../../shared/model/records/token.ts";
import type { Authenticator } from "./authenticator.ts";
import { openApiDocument } from "./openapi.ts";

/** The body, and its list of resources. */
const LEVELS_AROUND_A_RESOURCE = 2;

const fieldsSchema = z.record(z.string(), z.unknown());

function parseBody(text: string): Record<string, unknown> {
  if (text.trim() === "") return {};
  if (exceedsJsonLimits(text, { levels: MAX_NESTING + LEVELS_AROUND_A_RESOURCE })) {
    throw new UserError(`The body is past the limit of ${MAX_NESTING} levels of nesting.`);
  }
  const fields = fieldsSchema.safeParse(parseJson(text)).data;
  if (fields) return fields;
  throw new UserError("The body is not a JSON object. /openapi.json describes what each route takes.");
}

async function bodyOf(exchange: Exchange): Promise<Record<string, unknown>> {
  const fields = parseBody(await readBody(exchange));
  const unpacked = unpackBody(fields);
  if (unpacked === undefined) return fields;
  if (!exceedsJsonLimits(unpacked, { levels: Infinity, values: MAX_REQUEST_VALUES })) return parseBody(unpacked);
  throw new UserError(
    `The body is past the limit of ${MAX_REQUEST_VALUES} values. Send it in several parts.`,
    "too-large",
  );
}

function queryOf(request: HonoRequest): Record<string, unknown> {
  const { limit, summary, ...rest } = request.query();
  return {
    ...rest,
    ...(limit !== undefined && { limit: Number(limit) }),
    ...(summary !== undefined && { summary: summary === "true" || (summary === "false" ? false : summary) }),
  };
}

/** A field in the path overrides the same field in the body or query. */
async function fieldsOf(operation: Operation, exchange: Exchange): Promise<Record<string, unknown>> {
  const request = exchange.req;
  const given = OPERATIONS[operation].method === "POST" ? await bodyOf(exchange) : queryOf(request);
  return { ...given, ...fieldsSchema.parse(request.param()) };
}

function call<O extends Operation>(api: Api, operation: O, fields: unknown): Promise<Output<O>> {
  return api[operation](parseInput(operation, fields));
}

/** A credential that arrives over HTTP never makes this machine run a command or read a file. */
function overHttp(api: Api, caller: Caller, { noTokens, openSession, endSession }: Authenticator): Api {
  const check = ({ credential }: ImportInput): void => refuseLocalOnly(credential);
  return {
    ...api,
    importCluster(input) {
      check(input);
      return api.importCluster(input);
    },
    preview(input) {
      input.clusters?.forEach(check);
      return api.preview(input);
    },
    createSession: (input) => openSession?.(caller) ?? api.createSession(input),
    deleteSession: (input) => endSession?.(caller) ?? api.deleteSession(input),
    createToken(input) {
      if (noTokens !== undefined) throw new UserError(noTokens);
      return api.createToken(input);
    },
  };
}

export function serveApi(
  app: Hono<HttpEnv>,
  apiOf: (caller: Caller, order?: OrderId) => Api,
  authenticator: Authenticator,
): void {
  let document: object | undefined;
  app.get("/healthz", (exchange) => exchange.text("ok\n"));
  app.get("/openapi.json", (exchange) => {
    document ??= openApiDocument();
    return exchange.json(document);
  });
  app.use("/v1/*", async (exchange, next) => {
    exchange.header("Cache-Control", "no-store");
    const caller = await authenticator.callerOf(exchange);
    if ("refused" in caller) return refuse(exchange, { code: "unauthorized", message: caller.refused });
    exchange.set("caller", caller);
    return next();
  });
  for (const operation of OPERATION_NAMES) {
    const { method, path, role, adminFlag, status = 200 } = OPERATIONS[operation];
    app.on(method, path.replaceAll(/\{(\w+)\}/g, ":$1"), async (exchange) => {
      exchange.set("operation", operation);
      const caller = exchange.get("caller");
      const forbid = (needed: Role): Response =>
        refuse(exchange, { code: "forbidden", message: authenticator.describeMissingRole(needed, caller?.role) });
      if (!caller || !allows(caller.role, role)) return forbid(role);
      const fields = await fieldsOf(operation, exchange);
      if (adminFlag !== undefined && fields[adminFlag] && !allows(caller.role, "admin")) return forbid("admin");
      const order = isOrder(operation) ? parseOrderHeaders((name) => exchange.req.header(name)) : undefined;
      const reply = await call(overHttp(apiOf(caller, order), caller, authenticator), operation, fields);
      return exchange.body(JSON.stringify(reply), status, { "Content-Type": "application/json" });
    });
  }
  app.notFound((exchange) => refuse(exchange, { code: "not-found", message: NO_SUCH_ROUTE }));
  app.onError((error, exchange) => {
    if (error instanceof OrderUnfinished) exchange.header("Retry-After", "1");
    if (error instanceof UserError) {
      const problems = error instanceof InvalidResources ? error.problems : undefined;
      return refuse(exchange, { code: error.code, message: error.message, problems });
    }
    authenticator.onError(error);
    return refuse(exchange, { code: "internal", message: "The server has failed. Its log says why." });
  });
}
