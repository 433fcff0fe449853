// Runs the built `fleetroll run` against a real control plane, and reads what it left there.
import type { V1Node, V1Pod } from "@kubernetes/client-node";
import { expect } from "vitest";
import { type Status, statusSchema } from "../../shared/model/api/views.ts";
import { CORDON_MARK, failureMarkKey, STEP_MARK } from "../../shared/model/marks.ts";
import type { Cli, CliResult } from "./cli.ts";
import type { ControlPlane } from "./control-plane.ts";
import { NEW, upgradeOf } from "./documents.ts";
import { eventually, pathOf, useCli } from "./fixtures.ts";
import type { AuditedRequest } from "./kube/audit.ts";
import { type Report, reportOf } from "./report.ts";

export const CLUSTER_LEASE = pathOf("leases", { namespace: "kube-system", name: "fleetroll" });

type Outcome = Report & Pick<CliResult, "code" | "stderr">;

function outcomeOf(result: CliResult): Outcome {
  return { code: result.code, stderr: result.stderr, ...reportOf(statusIn(result)) };
}

/** Starts `fleetroll run` on these Plans, under the Upgrade `up`. */
export function startRun(cluster: ControlPlane, plans: object[], spec: object = {}) {
  const cli = useCli();
  const command = cli.spawn(["run", ...flagsFor(cli, cluster, ...plans, upgradeOf(plans, spec)), "-o", "json"]);
  return {
    cli,
    command,
    ended: async () => outcomeOf(await command.ended),
    /** Waits until `fleetroll status`, from another process, gives a report that passes. */
    shows: (check: (report: Report) => unknown) =>
      eventually(async () => {
        const report = reportOf(await statusOf(cli, "up"));
        if (check(report) === false) throw new Error(`Not so far: ${check}\n${JSON.stringify(report.status)}`);
        return report;
      }),
    /** What `fleetroll wait` gives up with, once the cluster is Blocked for that reason. */
    async blocked(reason: string): Promise<Outcome> {
      await command.waitFor(reason);
      return eventually(async () => {
        const outcome = outcomeOf(await cli.run(["wait", "up", "--timeout", "1s", "-o", "json"]));
        // A status is several reads, so its own reason can be a moment older than its cluster's.
        expect(outcome.status).toMatchObject({ reason, clusters: [{ phase: "Blocked", reason }] });
        return outcome;
      });
    },
  };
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

/** Every node runs that version and is in service, and fleetroll has released the cluster's Lease. */
export async function expectFinished(cluster: ControlPlane, expected = NEW): Promise<void> {
  const nodes = await cluster.nodes();
  expect(nodes).not.toEqual([]);
  for (const { name, version, cordoned, annotations } of nodes) {
    const marks = Object.keys(annotations).filter(
      (key) => [STEP_MARK, CORDON_MARK].includes(key) || key.startsWith(failureMarkKey("")),
    );
    expect({ name, version, cordoned, marks }).toEqual({ name, version: expected, cordoned: false, marks: [] });
  }
  expect(await cluster.api.find(CLUSTER_LEASE)).toBeUndefined();
}

/** Asking whether it has a permission is a POST, and changes nothing. */
export function changesIn({ audit }: ControlPlane): AuditedRequest[] {
  return audit.writes().filter(({ resource }) => resource !== "selfsubjectaccessreviews");
}

export async function cordonedNodes(cluster: ControlPlane): Promise<(string | undefined)[]> {
  const nodes = await cluster.api.list<V1Node>(pathOf("nodes"));
  return nodes.filter(({ spec }) => spec?.unschedulable).map(({ metadata }) => metadata?.name);
}

/** The users' pods on a node, but for those that are Terminating. */
export async function podsOn(cluster: ControlPlane, node: string): Promise<(string | undefined)[]> {
  const pods = await cluster.api.list<V1Pod>(pathOf("pods", { namespace: "default" }));
  return pods
    .filter(({ spec, metadata }) => spec?.nodeName === node && !metadata?.deletionTimestamp)
    .map(({ metadata }) => metadata?.name);
}
