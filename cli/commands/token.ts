import { UserError } from "../../shared/errors.ts";
import { OPERATIONS } from "../../shared/model/api/operations.ts";
import { EXIT } from "../exit.ts";
import type { Format } from "../output/print.ts";
import { print, printData, say } from "../output/print.ts";
import { formatAge, formatTable } from "../output/table.ts";
import { listAll, type PipelineFlags, withSession } from "../session.ts";
import { printReceipt } from "./control.ts";

type TokenOptions = PipelineFlags & { output?: Format };

export async function createToken(name: string, options: TokenOptions & { role: string }): Promise<number> {
  const input = OPERATIONS.createToken.input.safeParse({ name, role: options.role });
  if (!input.success) throw new UserError(`The token's name ${input.error.issues[0]?.message}`);
  const made = await withSession(options, "create", ({ api }) => api.createToken(input.data));
  if (options.output) await printData(made, options.output);
  else print(made.token);
  say(`Token ${name} has the role ${options.role}. Only its hash is kept, so it is not shown again.`);
  return EXIT.done;
}

export async function listTokens(options: TokenOptions): Promise<number> {
  const items = await withSession(options, "existing-or-empty", ({ api }) =>
    listAll((after) => api.listTokens({ after })),
  );
  const rows = items.map(({ name, role, createdBy, createdAt }) => [name, role, createdBy, formatAge(createdAt)]);
  if (options.output) await printData({ items }, options.output);
  else if (items.length > 0) print(...formatTable(["NAME", "ROLE", "MADE BY", "AGE"], rows));
  else say("No tokens found.");
  return EXIT.done;
}

export async function revokeToken(name: string, options: TokenOptions & { agent?: boolean }): Promise<number> {
  const operation = options.agent ? "revokeAgent" : "revokeToken";
  await printReceipt(await withSession(options, "existing", ({ api }) => api[operation]({ name })), options.output);
  return EXIT.done;
}
