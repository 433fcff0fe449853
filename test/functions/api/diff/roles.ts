import { apiFor } from "../../../../functions/api/api.ts";
import { createHandlerContext } from "../../../../runtime/embedded/pipeline.ts";
import type { Api, Input, Output } from "../../../../shared/model/api/operations.ts";
import type { Role } from "../../../../shared/model/records/token.ts";
import { resourceSchema } from "../../../../shared/model/resource.ts";
import { entriesOf } from "../../../support/backups.ts";
import { confined } from "../../../support/confined.ts";
import type { SandboxHome } from "../../../support/sandbox-pipeline.ts";

export type Flags = Omit<Input<"apply">, "resources">;

export const PRUNE = { applySet: "git", prune: true };

function parsed(documents: object[]): Input<"apply">["resources"] {
  return documents.map((document) => resourceSchema.parse(document));
}

/** As that role's function on AWS, for operations that may call no cluster and no server. */
export function offlineApi(role: Role, home: SandboxHome): Api {
  const report = (error: Error): void => void home.errors.push(error);
  const refuse = (): never => {
    throw new Error("It has called out");
  };
  const outside = { ...home.outside, connect: refuse, web: { readChannel: refuse, request: refuse } };
  const context = confined(createHandlerContext(home.home, outside), `api-${role}`, report);
  return apiFor(context, "reviewer", role);
}

export function diffAs(role: Role, home: SandboxHome, documents: object[], flags: Flags = {}): Promise<Output<"diff">> {
  return offlineApi(role, home).diff({ ...flags, resources: parsed(documents) });
}

export function applyWith(home: SandboxHome, documents: object[], flags: Flags): Promise<Output<"apply">> {
  return home.api.apply({ ...flags, resources: parsed(documents) });
}

/** Every record, with its revision. */
export async function everything(home: SandboxHome): Promise<string> {
  return JSON.stringify(await entriesOf(home.home.store));
}
