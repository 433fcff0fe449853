import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { expect } from "vitest";
import { type Status, statusSchema } from "../../../shared/model/api/views.ts";
import { CORDON_MARK, failureMarkKey, STEP_MARK } from "../../../shared/model/marks.ts";
import type { Cli, CliResult } from "../../support/cli.ts";
import type { ControlPlane } from "../../support/control-plane.ts";
import { NEW } from "../../support/documents.ts";
import { eventually, pathOf } from "../../support/fixtures.ts";
import type { AuditedRequest } from "../../support/kube/audit.ts";

export const SERVER = { name: "s1", roles: ["control-plane", "etcd"] };
export const CLUSTER_LEASE = pathOf("leases", { namespace: "kube-system", name: "fleetroll" });

/** Asking whether it has a permission is a POST, and changes nothing. */
export function changesIn({ audit }: ControlPlane): AuditedRequest[] {
  return audit.writes().filter(({ resource }) => resource !== "selfsubjectaccessreviews");
}

/** Writes the documents to one file, and gives the flags that name it and the cluster. */
export function flagsFor(
  cli: Cli,
  { kubeconfig }: { kubeconfig: string },
  ...documents: (string | object)[]
): string[] {
  return ["-f", cli.write("plans.yaml", ...documents), "--kubeconfig", kubeconfig];
}

export function statusIn({ stdout }: CliResult): Status {
  return statusSchema.parse(JSON.parse(stdout));
}

export async function statusOf(cli: Cli, upgrade = "run"): Promise<Status> {
  return statusIn(await cli.run(["status", upgrade, "-o", "json"]));
}

/** Each node's phase, in the first cluster. */
export function phasesIn({ clusters }: Status): Record<string, string> {
  return Object.fromEntries((clusters[0]?.nodes ?? []).map(({ name, phase }) => [name, phase]));
}

export async function untilPhase(cli: Cli, node: string, phase: string): Promise<void> {
  await eventually(async () => expect(phasesIn(await statusOf(cli))[node]).toBe(phase));
}

/** Every node runs the new version and is in service, and fleetroll has let go of the cluster. */
export async function expectFinished(cluster: ControlPlane): Promise<void> {
  const nodes = await cluster.nodes();
  expect(nodes).not.toEqual([]);
  for (const { name, version, cordoned, annotations } of nodes) {
    const marks = Object.keys(annotations).filter(
      (key) => [STEP_MARK, CORDON_MARK].includes(key) || key.startsWith(failureMarkKey("")),
    );
    expect({ name, version, cordoned, marks }).toEqual({ name, version: NEW, cordoned: false, marks: [] });
  }
  expect(await cluster.api.find(CLUSTER_LEASE)).toBeUndefined();
}

/** The bytes of every file below a folder, as Latin-1 text. */
export function filesIn(folder: string): Record<string, string> {
  const entries = existsSync(folder) ? readdirSync(folder, { recursive: true, withFileTypes: true }) : [];
  const paths = entries.filter((entry) => entry.isFile()).map(({ parentPath, name }) => join(parentPath, name));
  return Object.fromEntries(paths.map((path) => [relative(folder, path), readFileSync(path, "latin1")]));
}
