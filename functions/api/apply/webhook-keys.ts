import type { Call } from "../../../shared/handler-context.ts";
import type { Input } from "../../../shared/model/api/operations.ts";
import { secretContent } from "../../../shared/model/secret.ts";
import { notifierOf } from "../../../shared/notifiers/notifiers.ts";
import { appliedUpgrades } from "../../../shared/state/rollouts.ts";
import { decodeSecret, readStoredSecret } from "../../../shared/state/stored-secrets.ts";

/** Checks the Secrets of notification targets, where the Secret or its Upgrade is in this apply. */
export async function notifierWarnings(call: Call, { resources, run }: Input<"apply">): Promise<string[]> {
  const secrets = resources.filter((resource) => resource.kind === "Secret");
  const given = resources.filter((resource) => resource.kind === "Upgrade");
  const stored = secrets.length > 0 && !run ? (await appliedUpgrades(call.table)).map(({ resource }) => resource) : [];
  const warnings = new Set<string>();
  for (const upgrade of [...given, ...stored]) {
    for (const target of upgrade.spec.notify ?? []) {
      const { checkSecret } = notifierOf(target);
      const name = target.secret;
      const secret = secrets.find(({ metadata }) => metadata.name === name);
      if (!checkSecret || name === undefined || !(secret || given.includes(upgrade))) continue;
      const values = secret
        ? decodeSecret(secretContent(secret))
        : await readStoredSecret({ ...call, owner: undefined }, name);
      const warning = "problem" in values ? undefined : checkSecret(name, values);
      if (warning) warnings.add(warning);
    }
  }
  return [...warnings];
}
