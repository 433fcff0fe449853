import * as z from "zod";
import { isUpgradeImage, parseImage } from "../shared/model/image.ts";
import type { JobManifest } from "../shared/model/job-manifest.ts";
import type { Place, Refusal } from "../shared/model/observations.ts";
import { exists, missingNamespace } from "./namespaced.ts";
import type { PodTemplate } from "./objects.ts";
import { invalidJob } from "./validation.ts";
import { webhookRefusal } from "./webhooks.ts";
import type { World } from "./world.ts";

const DEFAULT_WORDS = {
  policy:
    'violates PodSecurity "baseline:latest": host namespaces (hostNetwork=true, hostPID=true, hostIPC=true), hostPath volumes (volume "host-root")',
  quota: "exceeded quota: pods, requested: pods=1, used: pods=0, limited: pods=0",
};

const volumesSchema = z
  .array(z.object({ secret: z.object({ secretName: z.string(), optional: z.boolean().optional() }).optional() }))
  .default([]);

export function templateOf({ spec: { template } }: JobManifest): PodTemplate {
  const { spec, metadata } = template;
  const [{ name, image, env }] = spec.containers;
  const variable = (wanted: string): string | undefined => env.findLast((entry) => entry.name === wanted)?.value;
  return {
    labels: { ...metadata.labels },
    plan: metadata.labels["upgrade.cattle.io/plan"] ?? "",
    step: name,
    image,
    version: (isUpgradeImage(image) && parseImage(image).tag) || variable("SYSTEM_UPGRADE_PLAN_LATEST_VERSION"),
    serviceAccount: spec.serviceAccountName || "default",
    usesHost: spec.hostPID === true || spec.hostNetwork === true || spec.hostIPC === true,
    requiredSecrets: volumesSchema
      .parse(spec.volumes)
      .flatMap(({ secret }) => (secret && !secret.optional ? [secret.secretName] : [])),
  };
}

export function podRefusal(world: World, { namespace, name }: Place, template: PodTemplate): Refusal | undefined {
  const forbidden = (words: string): Refusal => ({ status: 403, message: `pods "${name}" is forbidden: ${words}` });
  const account = template.serviceAccount;
  const missing = missingNamespace(world, namespace);
  if (missing) return missing;
  if (!exists(world, "serviceAccount", { namespace, name: account })) {
    return forbidden(`error looking up service account ${namespace}/${account}: serviceaccount "${account}" not found`);
  }
  const rules = world.admission.filter((rule) => (rule.namespace ?? namespace) === namespace);
  const rule = rules.find(({ by }) => by === "policy" && template.usesHost) ?? rules.find(({ by }) => by === "quota");
  return rule ? forbidden(rule.message ?? DEFAULT_WORDS[rule.by]) : webhookRefusal(world, "pods", namespace);
}

export function jobRefusal(world: World, manifest: JobManifest): Refusal | undefined {
  const { namespace } = manifest.metadata;
  return missingNamespace(world, namespace) ?? invalidJob(manifest) ?? webhookRefusal(world, "jobs", namespace);
}
