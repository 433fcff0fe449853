import { UserError } from "../../errors.ts";
import { formatPath, plainIssue } from "../issues.ts";
import { type Api, type Input, type Operation, type Output, SCHEMAS } from "./operations.ts";
import { OPERATION_NAMES } from "./routes.ts";

const MAX_ISSUES = 10;

export function parseInput<O extends Operation>(operation: O, given: unknown): Input<O> {
  const parsed = SCHEMAS[operation].input.safeParse(given, { error: plainIssue });
  if (parsed.success) return parsed.data;
  const lines = parsed.error.issues
    .slice(0, MAX_ISSUES)
    .map(({ path, message }) => `${formatPath(path) || "request"}: ${message.slice(0, 500)}`);
  throw new UserError(lines.join("\n"));
}

/** Refuses in process what would be refused over HTTP. Resources are left out: they were parsed as they were read. */
export function withParsedInput(api: Api): Api {
  const parsing = { ...api };
  function wrap<O extends Operation>(
    operation: O,
    target: { [K in O]: (input: Input<K>) => Promise<Output<K>> },
  ): void {
    target[operation] = async (input) => api[operation](parseInput(operation, input));
  }
  for (const operation of OPERATION_NAMES)
    if (operation !== "apply" && operation !== "preview") wrap(operation, parsing);
  return parsing;
}
