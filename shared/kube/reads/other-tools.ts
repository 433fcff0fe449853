import * as z from "zod";
import { once } from "../../data/collections.ts";
import { isUpgradeImage } from "../../model/image.ts";
import { CONTROLLER_LABEL, CONTROLLER_NAME, NODE_LABEL, RANCHER_AGENT, RANCHER_NAMESPACE } from "../../model/labels.ts";
import type { Read, RivalPlan, RivalPod } from "../../model/observations.ts";
import type { ApiClient } from "../api-client.ts";
import { pathOf } from "../api-paths.ts";
import { errorOf } from "../api-reply.ts";
import { deploymentNamed, listIfAllowed, listObjects, tryListing } from "../list.ts";
import { anyObjectSchema, listOf, metadataSchema, orElse, section, text } from "../views/metadata.ts";

/** Rancher gives its agent this feature when version management is off. Releases before 2.11 cannot turn it off. */
const MANAGEMENT_OFF = "managed-system-upgrade-controller=false";

const containerSchema = z.object({ env: listOf(z.object({ name: text, value: text })) });

const managesVersionSchema = z
  .object({ spec: section({ template: section({ spec: section({ containers: listOf(containerSchema) }) }) }) })
  .transform(({ spec }) => {
    const variables = spec.template.spec.containers.flatMap(({ env }) => env);
    return !variables.some(
      ({ name, value }) => name === "CATTLE_FEATURES" && value.split(",").includes(MANAGEMENT_OFF),
    );
  });

export async function rancherManagesVersion(api: ApiClient): Promise<boolean> {
  const request = deploymentNamed({ namespace: RANCHER_NAMESPACE, name: RANCHER_AGENT });
  return (await listObjects(api, request, managesVersionSchema)).items.includes(true);
}

const UPGRADE_CONTROLLER = "system-upgrade-controller";

/** Whether a Deployment has replicas and is system-upgrade-controller, going by its name or its image. */
const controllerDeploymentSchema = z
  .object({
    metadata: metadataSchema,
    spec: section({
      replicas: orElse(z.number(), 1),
      template: section({ spec: section({ containers: listOf(z.object({ image: text })) }) }),
    }),
  })
  .transform(({ metadata, spec }) => {
    const names = [metadata.name, ...spec.template.spec.containers.map((container) => container.image)];
    return spec.replicas > 0 && names.some((name) => name.includes(UPGRADE_CONTROLLER));
  });

const planSchema = z.object({ metadata: metadataSchema, spec: z.unknown().optional() });
const imageSchema = z.object({ upgrade: z.object({ image: z.string() }) });

export async function readRivalPlans(api: ApiClient, read: Read<"rivalPlans">): Promise<RivalPlan[]> {
  const { names, orUpgradeImage } = read;
  if (names.length === 0 && !orUpgradeImage) return [];
  const listed = await tryListing(api, { path: pathOf("plans") }, planSchema);
  if (!("items" in listed)) {
    // RBAC answers before routing does, so a 403 can come without the CRD. Plans that cannot be converted cannot
    // be read by the controller either.
    if ([403, 404].includes(listed.status) || /conversion webhook/.test(listed.failure?.message ?? "")) return [];
    throw errorOf(listed);
  }
  const plans = listed.items.flatMap(({ metadata, spec }) => {
    const upgrades = orUpgradeImage && isUpgradeImage(imageSchema.safeParse(spec).data?.upgrade.image ?? "");
    return metadata.namespace && (upgrades || names.includes(metadata.name)) ? metadata : [];
  });
  const running = new Map<string, Promise<boolean>>();
  return Promise.all(
    plans.map(async ({ namespace, name }) => {
      const runs = await once(running, namespace, () => controllerRuns(api, namespace));
      return { namespace, name, controllerRuns: runs };
    }),
  );
}

/** Checks the Deployment, because the controller has no pod for a moment whenever its own node is drained. */
async function controllerRuns(api: ApiClient, namespace: string): Promise<boolean> {
  const listed = await listIfAllowed(api, { path: pathOf("deployments", { namespace }) }, controllerDeploymentSchema);
  return !listed || listed.includes(true);
}

export async function readRivalPods(api: ApiClient): Promise<RivalPod[]> {
  const query = {
    // The controller's own pod has no node label.
    labelSelector: `${NODE_LABEL},${CONTROLLER_LABEL},${CONTROLLER_LABEL}!=${CONTROLLER_NAME}`,
    fieldSelector: "status.phase!=Succeeded,status.phase!=Failed",
  };
  const { items } = await listObjects(api, { path: pathOf("pods"), query }, anyObjectSchema);
  return items.map(({ metadata: { namespace, name, labels } }) => ({
    namespace,
    name,
    node: labels[NODE_LABEL] ?? "",
  }));
}
