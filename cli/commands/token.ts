import { UserError } from "../../shared/errors.ts";
import { OPERATIONS } from "../../shared/model/api/operations.ts";
import { printList, printResult, say } from "../output/print.ts";
import { formatAge, formatTable } from "../output/table.ts";
import { listAll, type PipelineFlags, withSession } from "../session.ts";
import { printReceipt } from "./control.ts";

export async function createToken(name: string, options: PipelineFlags & { role: string }): Promise<void> {
  const input = OPERATIONS.createToken.input.safeParse({ name, role: options.role });
  if (!input.success) throw new UserError(`The token's name ${input.error.issues[0]?.message}`);
  const made = await withSession(options, "create", ({ api }) => api.createToken(input.data));
  await printResult(options, made, [made.token]);
  say(`Token ${name} has the role ${options.role}. Only its hash is kept, so it is not shown again.`);
}

export async function listTokens(options: PipelineFlags): Promise<void> {
  const items = await withSession(options, "existing-or-empty", ({ api }) =>
    listAll((after) => api.listTokens({ after })),
  );
  const rows = items.map(({ name, role, createdBy, createdAt }) => [name, role, createdBy, formatAge(createdAt)]);
  await printList(options, { items }, "tokens", formatTable(["NAME", "ROLE", "MADE BY", "AGE"], rows));
}

export async function revokeToken(name: string, options: PipelineFlags & { agent?: boolean }): Promise<void> {
  const operation = options.agent ? "revokeAgent" : "revokeToken";
  await printReceipt(await withSession(options, "existing", ({ api }) => api[operation]({ name })), options);
}
