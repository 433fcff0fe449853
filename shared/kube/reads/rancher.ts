import * as z from "zod";
import { RANCHER_AGENT, RANCHER_NAMESPACE } from "../../model/rancher.ts";
import type { ApiClient } from "../api-client.ts";
import { fieldSelector, pathOf } from "../api-paths.ts";
import { listObjects } from "../fetch-objects.ts";
import { listOf, section, text } from "../views/metadata.ts";

/** Rancher gives its agent this feature when version management is off. Releases before 2.11 cannot turn it off. */
const TURNED_OFF = "managed-system-upgrade-controller=false";

const containerSchema = z.object({ env: listOf(z.object({ name: text, value: text })) });

const managesVersionSchema = z
  .object({ spec: section({ template: section({ spec: section({ containers: listOf(containerSchema) }) }) }) })
  .transform(({ spec }) => {
    const variables = spec.template.spec.containers.flatMap(({ env }) => env);
    return !variables.some(({ name, value }) => name === "CATTLE_FEATURES" && value.split(",").includes(TURNED_OFF));
  });

/** By a list, which is the verb that every fleetroll account has. */
export async function rancherManagesVersion(api: ApiClient): Promise<boolean> {
  const path = pathOf("deployments", { namespace: RANCHER_NAMESPACE });
  const query = { fieldSelector: fieldSelector({ "metadata.name": RANCHER_AGENT }) };
  return (await listObjects(api, { path, query }, managesVersionSchema)).items.includes(true);
}
