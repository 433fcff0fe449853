import type { V1Node, V1Pod } from "@kubernetes/client-node";
import { expect } from "vitest";
import { type NodeStatus, type Status, statusSchema } from "../../../shared/model/api/views.ts";
import type { Cli, CliProcess } from "../../support/cli.ts";
import type { ControlPlane } from "../../support/control-plane.ts";
import { plan, upgrade } from "../../support/documents.ts";
import { eventually, pathOf, useCli } from "../../support/fixtures.ts";

export const SERVER_ROLES = ["control-plane", "etcd"];

/** A Plan for every node that changes no Kubernetes version, so that workers need no server beside them. */
export function patchPlan(spec: object = {}, name = "patch"): object {
  return plan(name, { version: "v1", upgrade: { image: "registry.example.com/patch" }, ...spec });
}

interface Outcome extends Status {
  code: number | null;
  nodes: Record<string, NodeStatus>;
}

function outcomeOf({ code, stdout }: { code: number | null; stdout: string }): Outcome {
  const status = statusSchema.parse(JSON.parse(stdout));
  const nodes = status.clusters.flatMap((cluster) => cluster.nodes.map((node) => [node.name, node]));
  return { ...status, code, nodes: Object.fromEntries(nodes) };
}

/** `fleetroll run` of the Upgrade `nodes`, which is under way once this is made. */
export class RealRollout {
  readonly cli: Cli = useCli();
  readonly command: CliProcess;

  constructor(cluster: ControlPlane, plans: object[], retries = 0, spec: object = {}) {
    const names = plans.map((each) => (each as { metadata: { name: string } }).metadata.name);
    const file = this.cli.write("upgrade.yaml", ...plans, upgrade("nodes", names, { strategy: { retries }, ...spec }));
    this.command = this.cli.spawn(["run", "-f", file, "--kubeconfig", cluster.kubeconfig, "-o", "json"]);
  }

  async ended(): Promise<Outcome> {
    return outcomeOf(await this.command.ended);
  }

  /** What `fleetroll wait` gives up with, once the cluster is Blocked for that reason. */
  async blocked(reason: string): Promise<Outcome> {
    await this.command.waitFor(reason);
    return eventually(async () => {
      const outcome = outcomeOf(await this.cli.run(["wait", "nodes", "--timeout", "1s", "-o", "json"]));
      // A status is several reads, so its own reason can be a moment older than its cluster's.
      expect(outcome).toMatchObject({ reason, clusters: [{ phase: "Blocked", reason }] });
      return outcome;
    });
  }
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
