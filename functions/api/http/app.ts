import type { Hono } from "hono";
import { InvalidResources, UserError } from "../../../shared/errors.ts";
import { type Caller, type Exchange, type HttpEnv, refuse } from "../../../shared/http/server.ts";
import {
  type Api,
  type ImportInput,
  OPERATION_NAMES,
  OPERATIONS,
  type Operation,
  type Output,
} from "../../../shared/model/api/operations.ts";
import { NO_SUCH_ROUTE } from "../../../shared/model/api/routes.ts";
import { refuseLocalOnly } from "../../../shared/model/credential.ts";
import { allows, type Role } from "../../../shared/model/records/token.ts";
import { openApiDocument } from "./openapi.ts";
import { readInput } from "./read-input.ts";

type ApiOf = (caller: Caller) => Api;

export interface Authenticator {
  callerOf(exchange: Exchange): Promise<Caller | { refused: string }>;
  /** What a caller is told whose role is too low. */
  tooLow(needed: Role, has: Role | undefined): string;
  /** Why no token can be made, where none would open the door. */
  noTokens?: string;
  openSession?(caller: Caller): Promise<Output<"createSession">>;
  endSession?(caller: Caller): Promise<Output<"deleteSession">>;
  /** For a fault that is not the caller's, of which the caller is told nothing. */
  onError(error: unknown): void;
}

/** A credential that arrives over HTTP never makes this machine run a command or read a file. */
function guarded(api: Api, caller: Caller, { noTokens, openSession, endSession }: Authenticator): Api {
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

function addRoute<O extends Operation>(
  app: Hono<HttpEnv>,
  apiOf: ApiOf,
  authenticator: Authenticator,
  operation: O,
): void {
  const { method, path, role, status = 200 } = OPERATIONS[operation];
  app.on(method, path.replaceAll(/\{(\w+)\}/g, ":$1"), async (exchange) => {
    exchange.set("operation", operation);
    const caller = exchange.get("caller");
    if (!caller || !allows(caller.role, role))
      return refuse(exchange, { code: "forbidden", message: authenticator.tooLow(role, caller?.role) });
    const api = guarded(apiOf(caller), caller, authenticator);
    const reply = await api[operation](await readInput(operation, exchange));
    return exchange.body(JSON.stringify(reply), status, { "Content-Type": "application/json" });
  });
}

/** Adds the API to an app that may have middleware and routes of its own. */
export function serveApi(app: Hono<HttpEnv>, apiOf: ApiOf, authenticator: Authenticator): void {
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
  for (const operation of OPERATION_NAMES) addRoute(app, apiOf, authenticator, operation);
  app.notFound((exchange) => refuse(exchange, { code: "not-found", message: NO_SUCH_ROUTE }));
  app.onError((error, exchange) => {
    if (error instanceof UserError) {
      const problems = error instanceof InvalidResources ? error.problems : undefined;
      return refuse(exchange, { code: error.code, message: error.message, problems });
    }
    authenticator.onError(error);
    return refuse(exchange, { code: "internal", message: "The server has failed. Its log says why." });
  });
}
