import { secretsUsedBy } from "../../shared/engine/jobs/plan-steps.ts";
import type { Resource } from "../../shared/model/resource.ts";
import { privateSecrets } from "../../shared/model/upgrade.ts";

/** What a `secretGenerator` appends to a name. */
const HASH_SUFFIX = /-[2456789bcdfghkmt]{10}$/;

function secretsNamedBy(resource: Resource): { name: string }[] {
  if (resource.kind === "Plan") return secretsUsedBy(resource);
  return resource.kind === "Upgrade" ? privateSecrets(resource) : [];
}

/**
 * kustomize updates the references to a generated Secret only in Kubernetes' own kinds. A Plan or an Upgrade keeps the
 * old name, and would go on using whatever was once stored under it. `built` has the files that kustomize printed.
 */
export function findRenamedSecrets<T extends { resource: Resource; file: string }>(
  all: T[],
  built: Set<string>,
): { user: T; message: string }[] {
  const secrets = all.filter(({ resource }) => resource.kind === "Secret");
  const generated = secrets.filter(({ file }) => built.has(file)).map(({ resource }) => resource.metadata.name);
  const renamed = new Map(generated.map((name) => [name.replace(HASH_SUFFIX, ""), name]));
  for (const { resource } of secrets) renamed.delete(resource.metadata.name);
  return all.flatMap((user) =>
    [...new Set(secretsNamedBy(user.resource).map(({ name }) => name))]
      .filter((name) => renamed.has(name))
      .map((name) => ({
        user,
        message: `names the Secret ${name}, which kustomize has renamed ${renamed.get(name)}; add options: {disableNameSuffixHash: true} to its secretGenerator`,
      })),
  );
}
