import * as z from "zod";
import { once } from "../data/collections.ts";
import { agentCannot } from "../engine/presence.ts";
import { ClusterError } from "../errors.ts";
import type { Tracked } from "../kube/views/metadata.ts";
import { nodeSchema } from "../kube/views/node.ts";
import { podSchema } from "../kube/views/pod.ts";
import { budgetSchema, ownerSchema } from "../kube/views/workload.ts";
import type { Action } from "../model/actions.ts";
import { ANSWERS, pod } from "../model/agent/answers.ts";
import { list } from "../model/agent/bounded.ts";
import type {
  Answer,
  NodeView,
  OwnerView,
  PodView,
  Read,
  ReadKind,
  WantedWorkload,
  WorkloadView,
} from "../model/observations.ts";
import type { ClusterRecord } from "../model/records/cluster-record.ts";
import { podsByWorkload, workloadName, workloadView } from "../model/workload.ts";

// What an agent of the first release knows. These lists never grow.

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

/** Its answer to `allPods`, which has no times, and no pod that waits for a node. */
export const legacyPodsSchema: z.ZodType<PodView[]> = list(
  pod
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

/** Whole objects cross the link in every round, and an answer holds about 2,500 of them. */
const MAX_WHOLE = { pods: 1500, nodes: 100 };
/** So few nodes have room for no more pods than fit, so those need not be counted first. */
const FEW_NODES = 15;

/** An ask that goes `alone` has a call to itself, since an answer that is too large spoils its whole call. */
export type AskAgent = <T, K extends ReadKind>(read: Read<K>, schema: z.ZodType<T>, alone?: boolean) => Promise<T>;

type Readers = { [K in ReadKind]?: (read: Read<K>) => Promise<Answer<K>> };
type Listing<View> = Promise<Tracked<View>[] | undefined>;

/** Only the agent's own view knows whose cordon it is. The two were read a moment apart. */
function completed(node: NodeView, whole: NodeView | undefined): NodeView {
  if (whole?.uid !== node.uid) return node;
  const { bootId, taints, volumesAttached, kuredMark, componentFlags, ingressControllers } = whole;
  return {
    ...node,
    ...{ bootId, taints, volumesAttached, kuredMark, componentFlags, ingressControllers },
    readySince: whole.ready === node.ready ? whole.readySince : undefined,
    scaleDown: whole.resourceVersion === node.resourceVersion ? whole.scaleDown : undefined,
  };
}

/** A redeployment is then told by the pods' own labels, which hold whichever list a later round gets. */
function withoutRevision({ revision: _revision, ...owner }: OwnerView): OwnerView {
  return owner;
}

/**
 * Answers today's reads from what an agent of the first release knows, mostly its lists of whole objects. Each list is
 * asked for once, so one of these serves one round.
 */
export class LegacyAgentReader {
  readonly #cluster: ClusterRecord;
  readonly #ask: AskAgent;
  readonly #nodeCount: number;
  readonly #nodes = new Map<string, Promise<Map<string, NodeView> | undefined>>();
  readonly #deployments = new Map<string, Promise<Map<string, WorkloadView["owner"]> | undefined>>();
  readonly #pods = new Map<string, Promise<{ pods: PodView[]; whole: boolean }>>();
  readonly #readers: Readers = {
    identity: async (read) => ({ ...(await this.#ask(read, ANSWERS.identity)), olderAgent: true }),
    node: (read) => this.#readNode(read),
    nodes: (read) => this.#readNodes(read),
    pods: async ({ node }) => (await this.#allPods()).pods.filter((pod) => pod.node === node),
    allPods: async () => (await this.#allPods()).pods.filter(({ node }) => node !== ""),
    workloads: ({ wanted }) => this.#readWorkloads(wanted),
    budgets: (read) => this.#readBudgets(read),
  };

  constructor(cluster: ClusterRecord, ask: AskAgent) {
    this.#cluster = cluster;
    this.#ask = ask;
    this.#nodeCount = cluster.inventory?.nodes ?? 0;
  }

  async read<K extends ReadKind>(read: Read<K>): Promise<Answer<K>> {
    const kind: K = read.kind;
    const reader = this.#readers[kind];
    if (reader) return reader(read);
    if (!LEGACY_READS.includes(kind))
      throw new ClusterError("Forbidden", agentCannot(this.#cluster.name, `read ${kind}`));
    return this.#ask(read, ANSWERS[kind]);
  }

  /** Nothing, where the list is too large, forbidden or unreadable. If the agent is away, the ask in its place says so. */
  async #list<View>(apiVersion: string, objectKind: string, schema: z.ZodType<Tracked<View>>): Listing<View> {
    try {
      const answer = await this.#ask({ kind: "objects", apiVersion, objectKind }, ANSWERS.objects, true);
      if (!("objects" in answer)) return undefined;
      return list(schema).safeParse(answer.objects.map(({ content }) => content)).data;
    } catch (error) {
      if (error instanceof ClusterError) return undefined;
      throw error;
    }
  }

  async #wholeNodes(needed: boolean): Promise<Map<string, NodeView> | undefined> {
    if (!needed && this.#nodeCount > MAX_WHOLE.nodes) return undefined;
    return once(this.#nodes, "", async () => {
      const views = (await this.#list("v1", "Node", nodeSchema))?.map(({ view }) => view);
      const nodes = ANSWERS.nodes.safeParse(views).data;
      return nodes && new Map(nodes.map((node) => [node.name, node]));
    });
  }

  async #readNode(read: Read<"node">): Promise<NodeView | null> {
    const [node, whole] = await Promise.all([this.#ask(read, ANSWERS.node), this.#wholeNodes(false)]);
    return node && completed(node, whole?.get(node.name));
  }

  async #readNodes({ which, since = 0, fresh }: Read<"nodes">): Promise<NodeView[]> {
    const unsteady = which === "unsteady";
    const [nodes, whole] = await Promise.all([
      this.#ask({ kind: "nodes", which: unsteady ? "all" : which, fresh }, ANSWERS.nodes),
      this.#wholeNodes(unsteady),
    ]);
    const views = nodes.map((node) => completed(node, whole?.get(node.name)));
    return unsteady ? views.filter(({ ready, readySince = 0 }) => !ready || readySince >= since) : views;
  }

  /** Only a whole budget shows that an operator owns it. */
  async #readBudgets(read: Read<"budgets">): Promise<Answer<"budgets">> {
    const listed = await this.#list("policy/v1", "PodDisruptionBudget", budgetSchema);
    return ANSWERS.budgets.safeParse(listed?.map(({ view }) => view)).data ?? this.#ask(read, ANSWERS.budgets);
  }

  #allPods(): Promise<{ pods: PodView[]; whole: boolean }> {
    const trimmed = (): Promise<PodView[]> => this.#ask({ kind: "allPods" }, legacyPodsSchema);
    return once(this.#pods, "", async () => {
      const counted = this.#nodeCount > FEW_NODES ? await trimmed() : undefined;
      const listed = (counted?.length ?? 0) > MAX_WHOLE.pods ? undefined : await this.#list("v1", "Pod", podSchema);
      const pods = ANSWERS.allPods.safeParse(listed?.map(({ view }) => view)).data;
      return pods ? { pods, whole: true } : { pods: counted ?? (await trimmed()), whole: false };
    });
  }

  /** Its account may list Deployments, and ask whether a DaemonSet exists. */
  async #ownerOf({ apiVersion, kind, namespace, name }: WantedWorkload): Promise<WorkloadView["owner"]> {
    if (apiVersion !== "apps/v1") return "unreadable";
    if (kind === "DaemonSet") {
      const exists = await this.#ask({ kind: "exists", resource: "daemonSet", namespace, name }, ANSWERS.exists);
      return exists ? "unreadable" : "deleted";
    }
    if (kind !== "Deployment") return "unreadable";
    const all = await once(this.#deployments, "", async () => {
      const listed = await this.#list(apiVersion, kind, ownerSchema);
      return (
        listed &&
        new Map(
          listed.map(({ key, view }): [string, WorkloadView["owner"]] => [
            key,
            view ? withoutRevision(view) : "deleted",
          ]),
        )
      );
    });
    return all ? (all.get(`${namespace}/${name}`) ?? "deleted") : "unreadable";
  }

  async #readWorkloads(wanted: WantedWorkload[]): Promise<WorkloadView[]> {
    const [{ pods, whole }, owners] = await Promise.all([
      this.#allPods(),
      Promise.all(wanted.map((each) => this.#ownerOf(each))),
    ]);
    const byWorkload = podsByWorkload(pods);
    return wanted.map((each, index) => {
      const owner = owners[index] ?? "unreadable";
      // Trimmed pods hide a replica that waits for the cordoned node, which a replica count would then take for lost.
      const shown = whole || owner === "deleted" ? owner : "unreadable";
      return workloadView(each, shown, byWorkload.get(workloadName(each)) ?? []);
    });
  }
}
