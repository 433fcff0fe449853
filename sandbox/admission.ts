import * as z from "zod";
import { isUpgradeImage, parseImage } from "../shared/model/image.ts";
import type { JobManifest } from "../shared/model/job-manifest.ts";
import { HOOK_LABEL } from "../shared/model/labels.ts";
import type { NamespacedName, Refusal } from "../shared/model/observations.ts";
import { SECOND } from "../shared/time/clock.ts";
import { isHealthy } from "./budgets.ts";
import { exists, missingNamespace } from "./namespaced.ts";
import type { PodTemplate } from "./objects.ts";
import type { ObjectSetup, WebhookSetup } from "./setup.ts";
import { invalidJob } from "./validation.ts";
import type { World } from "./world.ts";

const DEFAULT_MESSAGES = {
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
  const hook = metadata.labels[HOOK_LABEL];
  const revertAfter = variable("REVERT_AFTER");
  return {
    labels: { ...metadata.labels },
    plan: metadata.labels["upgrade.cattle.io/plan"] ?? hook ?? "",
    step: hook === undefined ? name : "hook",
    image,
    version: (isUpgradeImage(image) && parseImage(image).tag) || variable("SYSTEM_UPGRADE_PLAN_LATEST_VERSION"),
    run: variable("FLEETROLL_RUN"),
    revertAfterMs: revertAfter === undefined ? undefined : Number(revertAfter) * SECOND,
    patchesOs: variable("OS_UPDATES") !== undefined,
    serviceAccount: spec.serviceAccountName || "default",
    usesHost: spec.hostPID === true || spec.hostNetwork === true || spec.hostIPC === true,
    requiredSecrets: volumesSchema
      .parse(spec.volumes)
      .flatMap(({ secret }) => (secret && !secret.optional ? [secret.secretName] : [])),
  };
}

export function podRefusal(
  world: World,
  { namespace, name }: NamespacedName,
  template: PodTemplate,
): Refusal | undefined {
  const forbidden = (message: string): Refusal => ({ status: 403, message: `pods "${name}" is forbidden: ${message}` });
  const account = template.serviceAccount;
  const missing = missingNamespace(world, namespace);
  if (missing) return missing;
  if (!exists(world, "serviceAccount", { namespace, name: account })) {
    return forbidden(`error looking up service account ${namespace}/${account}: serviceaccount "${account}" not found`);
  }
  const rules = world.admission.filter((rule) => (rule.namespace ?? namespace) === namespace);
  const rule = rules.find(({ by }) => by === "policy" && template.usesHost) ?? rules.find(({ by }) => by === "quota");
  return rule ? forbidden(rule.message ?? DEFAULT_MESSAGES[rule.by]) : webhookRefusal(world, "pods", namespace);
}

export function jobRefusal(world: World, manifest: JobManifest): Refusal | undefined {
  const { namespace } = manifest.metadata;
  return missingNamespace(world, namespace) ?? invalidJob(manifest) ?? webhookRefusal(world, "jobs", namespace);
}

type Resource = WebhookSetup["sees"][number];

/** The configuration and the Service, as a cluster lists them. */
export function webhookObjects(setup: WebhookSetup): ObjectSetup[] {
  const { name, namespace = "default", sees, failOpen, except } = setup;
  const rules = sees.map((resource) => ({
    apiGroups: [resource === "jobs" ? "batch" : ""],
    operations: [resource === "nodes" ? "UPDATE" : "CREATE"],
    resources: [resource],
  }));
  const spared = except ? [{ key: "kubernetes.io/metadata.name", operator: "NotIn", values: except }] : [];
  const webhook = {
    ...{ name: `${name}.example.com`, rules, failurePolicy: failOpen ? "Ignore" : "Fail" },
    ...{ clientConfig: { service: { namespace, name } }, namespaceSelector: { matchExpressions: spared } },
  };
  const kind = `${setup.mutating ? "Mutating" : "Validating"}WebhookConfiguration`;
  return [
    { apiVersion: "admissionregistration.k8s.io/v1", kind, metadata: { name }, webhooks: [webhook] },
    { apiVersion: "v1", kind: "Service", metadata: { namespace, name }, spec: { selector: { app: name } } },
  ];
}

function isUp(world: World, { name, namespace = "default" }: WebhookSetup): boolean {
  return world.pods
    .all()
    .some((pod) => pod.namespace === namespace && pod.labels.app === name && isHealthy(world, pod));
}

/** The API server's answer, where a fail-closed webhook that sees the request has no pod. */
export function webhookRefusal(world: World, resource: Resource, namespace = ""): Refusal | undefined {
  const down = world.webhooks.find(
    (each) => !each.failOpen && each.sees.includes(resource) && !each.except?.includes(namespace) && !isUp(world, each),
  );
  return (
    down && {
      status: 500,
      message: `Internal error occurred: failed calling webhook "${down.name}.example.com": failed to call webhook: no endpoints available for service "${down.name}"`,
    }
  );
}
