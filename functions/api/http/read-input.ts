import type { HonoRequest } from "hono";
import * as z from "zod";
import { UserError } from "../../../shared/errors.ts";
import { type Exchange, readBody } from "../../../shared/http/server.ts";
import { type Input, OPERATIONS, type Operation, parseInput } from "../../../shared/model/api/operations.ts";
import { isTooIntricate, MAX_NESTING } from "../../../shared/model/limits.ts";

/** A resource stands in a list, in the body. */
const LEVELS_AROUND_A_RESOURCE = 2;

const fieldsSchema = z.record(z.string(), z.unknown());

async function bodyOf(exchange: Exchange): Promise<Record<string, unknown>> {
  const text = await readBody(exchange);
  if (text.trim() === "") return {};
  if (isTooIntricate(text, { levels: MAX_NESTING + LEVELS_AROUND_A_RESOURCE })) {
    throw new UserError(`The body is past the limit of ${MAX_NESTING} levels of nesting.`);
  }
  try {
    return fieldsSchema.parse(JSON.parse(text));
  } catch {
    // The parser's own words quote the text, which may hold a credential.
    throw new UserError("The body is not a JSON object. /openapi.json describes what each route takes.");
  }
}

function queryOf(request: HonoRequest): Record<string, unknown> {
  const { limit, summary, ...rest } = request.query();
  return {
    ...rest,
    ...(limit !== undefined && { limit: Number(limit) }),
    ...(summary !== undefined && { summary: summary === "true" || (summary === "false" ? false : summary) }),
  };
}

/** What the path says beats what the body says. */
export async function readInput<O extends Operation>(operation: O, exchange: Exchange): Promise<Input<O>> {
  const request = exchange.req;
  const given = OPERATIONS[operation].method === "POST" ? await bodyOf(exchange) : queryOf(request);
  return parseInput(operation, { ...given, ...fieldsSchema.parse(request.param()) });
}
