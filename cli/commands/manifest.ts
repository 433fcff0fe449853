import { MOST_NAMESPACES } from "../../shared/model/api/operations.ts";
import { UserError } from "../../shared/model/errors.ts";
import { DEFAULT_NAMESPACE } from "../../shared/model/metadata.ts";
import { dnsLabelSchema } from "../../shared/model/names.ts";
import { accountObjects } from "../../shared/recipes/rbac.ts";
import { EXIT } from "../exit-codes.ts";
import { printData } from "../output/data.ts";
import { print } from "../output/messages.ts";
import type { Format } from "../output/statuses.ts";
import { toYaml } from "../output/yaml-text.ts";

export function namespacesOf(given: string[]): string[] {
  const [fault] = given.flatMap((name) => dnsLabelSchema.safeParse(name).error?.issues ?? []);
  if (fault) throw new UserError(`--namespace ${fault.message}`);
  if (given.length > MOST_NAMESPACES) throw new UserError(`--namespace can be given at most ${MOST_NAMESPACES} times.`);
  return given.length > 0 ? given : [DEFAULT_NAMESPACE];
}

export async function manifest({ namespace, output }: { namespace: string[]; output?: Format }): Promise<number> {
  const items = accountObjects(namespacesOf(namespace));
  if (output === "json") await printData({ apiVersion: "v1", kind: "List", items }, output);
  else print(items.map(toYaml).join("---\n").trimEnd());
  return EXIT.done;
}
