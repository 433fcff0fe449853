import { readStoredSecret, valuesOf } from "../../../shared/checks/stored-secret.ts";
import type { Call } from "../../../shared/handler-context.ts";
import type { Input } from "../../../shared/model/api/operations.ts";
import { secretContent } from "../../../shared/model/secret.ts";
import { problemWithKey } from "../../../shared/notifiers/webhook.ts";
import { appliedUpgrades } from "../../../shared/state/rollouts.ts";

/** For the signing keys that were given, or whose Upgrades were. */
export async function webhookKeyWarnings(call: Call, { resources, run }: Input<"apply">): Promise<string[]> {
  const secrets = resources.filter((resource) => resource.kind === "Secret");
  const given = resources.filter((resource) => resource.kind === "Upgrade");
  const stored = secrets.length > 0 && !run ? (await appliedUpgrades(call.table)).map(({ resource }) => resource) : [];
  const keysOf = (upgrades: typeof given): string[] =>
    upgrades.flatMap(({ spec }) => spec.notify ?? []).flatMap(({ webhook, secret }) => (webhook && secret) || []);
  const names = [
    ...keysOf(given),
    ...keysOf(stored).filter((name) => secrets.some(({ metadata }) => metadata.name === name)),
  ];
  const warnings: string[] = [];
  for (const name of new Set(names)) {
    const secret = secrets.find(({ metadata }) => metadata.name === name);
    const values = secret
      ? valuesOf(secretContent(secret))
      : await readStoredSecret({ ...call, owner: undefined }, name);
    const problem = "problem" in values ? undefined : problemWithKey(values);
    if (problem) warnings.push(`The Secret ${name}, which signs a webhook, ${problem}`);
  }
  return warnings;
}
