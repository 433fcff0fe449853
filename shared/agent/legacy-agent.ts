import * as z from "zod";
import { once } from "../data/collections.ts";
import { agentCannot } from "../engine/presence.ts";
import { ClusterError } from "../errors.ts";
import { type Tracked, viewsByKey } from "../kube/views/metadata.ts";
import { nodeSchema } from "../kube/views/node.ts";
import { podSchema } from "../kube/views/pod.ts";
import { budgetSchema, ownerSchema } from "../kube/views/workload.ts";
import type { Action } from "../model/actions.ts";
import { list } from "../model/bounded.ts";
import {
  type Answer,
  type NodeView,
  type OwnerView,
  type PodView,
  podViewSchema,
  READS,
  type Read,
  type Readers,
  type ReadKind,
  type WantedWorkload,
  type WorkloadView,
} from "../model/observations.ts";
import type { ClusterRecord } from "../model/records/cluster-record.ts";
import { podsByWorkload, workloadName, workloadView } from "../model/workload.ts";

// A legacy agent is one of the first release (level 1). These lists of what it supports never grow.

export const LEGACY_READS: ReadKind[] = [
  "identity",
  "nodes",
  "node",
  "components",
  "kubeadmConfig",
  "apiGroup",
  "nodeLease",
  "clusterLease",
  "jobs",
  "pods",
  "allPods",
  "budgets",
  "readiness",
  "deprecatedApis",
  "exists",
  "secret",
  "dryRun",
  "warning",
  "logs",
  "rivalPlans",
  "permissions",
  "objects",
];

export const LEGACY_ACTIONS: Action["kind"][] = [
  "patchNode",
  "removePod",
  "createJob",
  "deleteJob",
  "expireJob",
  "createNamespace",
  "createServiceAccount",
  "putSecret",
  "putLease",
  "deleteLease",
];

const API_VERSIONS = new Map([
  ["ReplicaSet", "apps/v1"],
  ["StatefulSet", "apps/v1"],
  ["DaemonSet", "apps/v1"],
  ["Job", "batch/v1"],
  ["Node", "v1"],
]);

/** A legacy agent's answer to `allPods`, which has no timestamps and no unscheduled pods. */
const legacyPodsSchema: z.ZodType<PodView[]> = list(
  podViewSchema
    .omit({ createdAt: true })
    .extend({ controller: z.object({ kind: z.string().max(320), name: z.string().max(320) }).optional() })
    .transform(
      ({ controller, ...rest }): PodView => ({
        ...rest,
        createdAt: 0,
        ...(controller && { controller: { ...controller, apiVersion: API_VERSIONS.get(controller.kind) ?? "" } }),
      }),
    ),
);

/** Full objects are sent in every reconcile, and an answer has room for about 2,500. */
const MAX_FULL_OBJECTS = { pods: 1500, nodes: 100 };
/** This many nodes cannot run more pods than fit in an answer, so their pods need not be counted first. */
const FEW_NODES = 15;

/** With `alone`, the read gets its own call: one answer that is too large fails every request in its call. */
type SendRead = <T, K extends ReadKind>(read: Read<K>, schema: z.ZodType<T>, alone?: boolean) => Promise<T>;

/** Adds newer fields from the full object. The agent's view stays the base: only it shows who cordoned the node. */
function withNewerFields(node: NodeView, full: NodeView | undefined): NodeView {
  if (full?.uid !== node.uid) return node;
  const { bootId, taints, volumesAttached, kuredMark, componentFlags, ingressControllers } = full;
  return {
    ...node,
    ...{ bootId, taints, volumesAttached, kuredMark, componentFlags, ingressControllers },
    readySince: full.ready === node.ready ? full.readySince : undefined,
    scaleDown: full.resourceVersion === node.resourceVersion ? full.scaleDown : undefined,
  };
}

/** A redeployment is then detected by the pods' labels, which a later reconcile has even if it cannot list owners. */
function withoutRevision({ revision: _revision, ...owner }: OwnerView): OwnerView {
  return owner;
}

/**
 * Answers the current reads from what a legacy agent supports, mostly lists of full objects. Each list is cached, so an
 * instance serves one reconcile.
 */
export class LegacyAgentReader {
  readonly #send: SendRead;
  readonly #nodeCount: number;
  #nodes: Promise<Map<string, NodeView> | undefined> | undefined;
  #deployments: Promise<Map<string, OwnerView | null> | undefined> | undefined;
  readonly #pods = new Map<string, Promise<{ pods: PodView[]; full: boolean }>>();
  readonly #readers: Partial<Readers> = {
    identity: async (read) => ({ ...(await this.#send(read, READS.identity.answer)), olderAgent: true }),
    node: (read) => this.#readNode(read),
    nodes: (read) => this.#readNodes(read),
    pods: async ({ node }) => (await this.#allPods()).pods.filter((pod) => pod.node === node),
    allPods: async () => (await this.#allPods()).pods.filter(({ node }) => node !== ""),
    workloads: ({ wanted }) => this.#readWorkloads(wanted),
    budgets: (read) => this.#readBudgets(read),
  };

  constructor(cluster: ClusterRecord, send: SendRead) {
    this.#send = send;
    this.#nodeCount = cluster.inventory?.nodes ?? 0;
  }

  async read<K extends ReadKind>(read: Read<K>): Promise<Answer<K>> {
    const kind: K = read.kind;
    const reader = this.#readers[kind];
    if (reader) return reader(read);
    if (!LEGACY_READS.includes(kind)) throw new ClusterError("Forbidden", agentCannot(`read ${kind}`));
    return this.#send(read, READS[kind].answer);
  }

  /** Undefined if the list is too large, forbidden or unreadable. The fallback read reports an offline agent. */
  async #list<View>(
    apiVersion: string,
    objectKind: string,
    schema: z.ZodType<Tracked<View>>,
  ): Promise<Tracked<View>[] | undefined> {
    try {
      const answer = await this.#send({ kind: "objects", apiVersion, objectKind }, READS.objects.answer, true);
      if (!("objects" in answer)) return undefined;
      return list(schema).safeParse(answer.objects.map(({ content }) => content)).data;
    } catch (error) {
      if (error instanceof ClusterError) return undefined;
      throw error;
    }
  }

  async #fullNodes(needed: boolean): Promise<Map<string, NodeView> | undefined> {
    if (!needed && this.#nodeCount > MAX_FULL_OBJECTS.nodes) return undefined;
    this.#nodes ??= this.#list("v1", "Node", nodeSchema).then((listed) => {
      const nodes = READS.nodes.answer.safeParse(listed?.map(({ view }) => view)).data;
      return nodes && new Map(nodes.map((node) => [node.name, node]));
    });
    return this.#nodes;
  }

  async #readNode(read: Read<"node">): Promise<NodeView | null> {
    const [node, full] = await Promise.all([this.#send(read, READS.node.answer), this.#fullNodes(false)]);
    return node && withNewerFields(node, full?.get(node.name));
  }

  async #readNodes({ which, since = 0, fresh }: Read<"nodes">): Promise<NodeView[]> {
    const unsteady = which === "unsteady";
    const [nodes, full] = await Promise.all([
      this.#send({ kind: "nodes", which: unsteady ? "all" : which, fresh }, READS.nodes.answer),
      this.#fullNodes(unsteady),
    ]);
    const views = nodes.map((node) => withNewerFields(node, full?.get(node.name)));
    return unsteady ? views.filter(({ ready, readySince = 0 }) => !ready || readySince >= since) : views;
  }

  /** Only the full object shows that an operator owns it. */
  async #readBudgets(read: Read<"budgets">): Promise<Answer<"budgets">> {
    const listed = await this.#list("policy/v1", "PodDisruptionBudget", budgetSchema);
    return (
      READS.budgets.answer.safeParse(listed?.map(({ view }) => view)).data ?? this.#send(read, READS.budgets.answer)
    );
  }

  #allPods(): Promise<{ pods: PodView[]; full: boolean }> {
    const trimmed = (): Promise<PodView[]> => this.#send({ kind: "allPods" }, legacyPodsSchema);
    return once(this.#pods, "", async () => {
      const counted = this.#nodeCount > FEW_NODES ? await trimmed() : undefined;
      const listed =
        (counted?.length ?? 0) > MAX_FULL_OBJECTS.pods ? undefined : await this.#list("v1", "Pod", podSchema);
      const pods = READS.allPods.answer.safeParse(listed?.map(({ view }) => view)).data;
      return pods ? { pods, full: true } : { pods: counted ?? (await trimmed()), full: false };
    });
  }

  /** A legacy agent's account may list Deployments, and ask whether a DaemonSet exists. */
  async #ownerOf({ apiVersion, kind, namespace, name }: WantedWorkload): Promise<WorkloadView["owner"]> {
    if (apiVersion !== "apps/v1") return "unreadable";
    if (kind === "DaemonSet") {
      const exists = await this.#send({ kind: "exists", resource: "daemonSet", namespace, name }, READS.exists.answer);
      return exists ? "unreadable" : "deleted";
    }
    if (kind !== "Deployment") return "unreadable";
    this.#deployments ??= this.#list(apiVersion, kind, ownerSchema).then(viewsByKey);
    const all = await this.#deployments;
    if (!all) return "unreadable";
    const owner = all.get(`${namespace}/${name}`);
    return owner ? withoutRevision(owner) : "deleted";
  }

  async #readWorkloads(wanted: WantedWorkload[]): Promise<WorkloadView[]> {
    const [{ pods, full }, owners] = await Promise.all([
      this.#allPods(),
      Promise.all(wanted.map((each) => this.#ownerOf(each))),
    ]);
    const byWorkload = podsByWorkload(pods);
    return wanted.map((each, index) => {
      const owner = owners[index] ?? "unreadable";
      // Trimmed pods omit an unscheduled replica that waits for the cordoned node, which would then count as lost.
      const shown = full || owner === "deleted" ? owner : "unreadable";
      return workloadView(each, shown, byWorkload.get(workloadName(each)) ?? []);
    });
  }
}
