import { InvalidResources, UserError } from "../../shared/model/errors.ts";
import { OWN_API_VERSION } from "../../shared/model/metadata.ts";
import type { Resource } from "../../shared/model/resource.ts";
import type { ReadResources } from "../input/read-resources.ts";

/** Gives the API's complaints about resources the file and line that they came from. */
export async function located<T>({ locate }: ReadResources, call: Promise<T>): Promise<T> {
  try {
    return await call;
  } catch (error) {
    if (!(error instanceof InvalidResources)) throw error;
    const lines = error.problems.map(({ kind, name, path, message }) => {
      const place = locate(kind, name, path);
      return `${place === undefined ? "" : `${place}: `}${kind} ${name} ${message}`;
    });
    throw new UserError(lines.join("\n"));
  }
}

/** Files with no Upgrade get one named `run`, of all their Plans. */
export function withUpgrade(resources: Resource[]): Resource[] {
  if (resources.some(({ kind }) => kind === "Upgrade")) return resources;
  const plans = resources.filter(({ kind }) => kind === "Plan").map(({ metadata }) => metadata.name);
  if (plans.length === 0) throw new UserError("The files have no Plan and no Upgrade, so there is nothing to run.");
  return [
    ...resources,
    { apiVersion: OWN_API_VERSION, kind: "Upgrade", metadata: { name: "run" }, spec: { clusters: {}, plans } },
  ];
}
