import { once } from "../shared/data/collections.ts";
import { NO_NODE } from "../shared/engine/jobs/hook-job.ts";
import { secretHash } from "../shared/engine/plan-hash.ts";
import type { Action, Outcome } from "../shared/model/actions.ts";
import type { ClusterClient } from "../shared/model/cluster-client.ts";
import { isUpgradeImage } from "../shared/model/image.ts";
import { CONTROL_PLANE_LABELS, CONTROLLER_LABEL, CONTROLLER_NAME, NODE_LABEL } from "../shared/model/labels.ts";
import { isUnsteady } from "../shared/model/marks.ts";
import {
  type Answer,
  MAX_OBJECTS_BYTES,
  type NodeView,
  type Read,
  type ReadKind,
} from "../shared/model/observations.ts";
import { isSecretKind } from "../shared/model/permissions.ts";
import { hasFinished, workloadName, workloadView } from "../shared/model/workload.ts";
import { maskLog, valuesOfSecrets } from "../shared/secrets/values.ts";
import { denialOf, isAllowed, requireAccess, requirePermission } from "./access.ts";
import { jobRefusal, podRefusal, templateOf } from "./admission.ts";
import { budgetView } from "./budgets.ts";
import { componentViews, kubeadmEdits } from "./distributions.ts";
import { createJob, deleteJob, setTtl } from "./job-controller.ts";
import { createNamespace, createServiceAccount, deleteLease, exists, putLease, putSecret } from "./namespaced.ts";
import { leaseRenewTime, patchNode } from "./nodes.ts";
import { DONE, isJobPod, keyOf, type Node, refused, STALE } from "./objects.ts";
import { removePod } from "./pods.ts";
import { byName, byPlace, jobPodView, jobView, leaseView, nodeView, ownerView, podView } from "./views.ts";
import { attachments, claimViews } from "./volumes.ts";
import { restartDeployment } from "./workloads.ts";
import type { World } from "./world.ts";

export function clientFor(world: World): ClusterClient {
  const watches = new Set<() => void>();

  return {
    async read<K extends ReadKind>(read: Read<K>): Promise<Answer<K>> {
      const kind: K = read.kind;
      world.reads[kind] = (world.reads[kind] ?? 0) + 1;
      requireAccess(world);
      if (!SELF_GUARDED.includes(kind)) requirePermission(world, kind);
      return READERS[kind](world, read);
    },

    async act(action, expiresAt): Promise<Outcome> {
      if (world.timeline.now() > expiresAt) return { result: "expired" };
      world.actions[action.kind] = (world.actions[action.kind] ?? 0) + 1;
      requireAccess(world);
      const denial = denialOf(world, action.kind);
      return denial ? refused(denial) : perform(world, action);
    },

    watch(onChange): () => void {
      const leave = world.keep(world.watchers, () => onChange());
      watches.add(leave);
      return () => {
        watches.delete(leave);
        leave();
      };
    },

    close(): void {
      for (const leave of watches) leave();
      watches.clear();
    },
  };
}

function perform(world: World, action: Action): Outcome {
  switch (action.kind) {
    case "patchNode":
      return patchNode(world, action);
    case "removePod":
      return removePod(world, action);
    case "restartDeployment":
      return restartDeployment(world, action);
    case "createJob":
      return createJob(world, action.job);
    case "deleteJob":
    case "expireJob": {
      const job = world.jobs.get(action);
      if (job === undefined || job.uid !== action.uid) return STALE;
      if (action.kind === "deleteJob") deleteJob(world, job, "fleetroll");
      else setTtl(world, job, action.ttlSeconds);
      return DONE;
    }
    case "createNamespace":
      return createNamespace(world, action.name);
    case "createServiceAccount":
      return createServiceAccount(world, action);
    case "putSecret":
      return putSecret(world, action);
    case "putLease":
      return putLease(world, action);
    case "deleteLease":
      return deleteLease(world, action.resourceVersion);
  }
}

/** For a cluster that has no node to take a version from. */
const FALLBACK_VERSION = "v1.34.0";

const views = new WeakMap<Node, NodeView>();

/** Like a watch's cache, it has the same view until the node changes. */
function cachedView(node: Node): NodeView {
  if (views.get(node)?.resourceVersion !== String(node.revision)) views.delete(node);
  return once(views, node, () => nodeView(node));
}

const READERS: { [K in ReadKind]: (world: World, read: Read<K>) => Answer<K> } = {
  identity: (world) => ({ uid: world.uid, version: apiVersion(world) }),
  nodes(world, { which, since = 0 }) {
    if (which === "unsteady") {
      return byName([...world.nodes.values()].filter((node) => isUnsteady(cachedView(node), since))).map(nodeView);
    }
    const nodes = { all: world.nodes, servers: world.servers, "not-ready": world.notReady }[which];
    return byName(nodes.values()).map(nodeView);
  },
  node(world, { name }) {
    const node = world.nodes.get(name);
    return node ? nodeView(node) : null;
  },
  components: componentViews,
  kubeadmConfig: ({ kubeadm }) =>
    kubeadm
      ? { version: kubeadm.version, externalEtcd: kubeadm.externalEtcd ?? false, pinnedEtcd: kubeadm.pinnedEtcd }
      : null,
  kubeadmEdits,
  apiGroup: ({ apiGroups }, { name }) => apiGroups.includes(name),
  nodeLease(world, read) {
    const node = world.nodes.get(read.node);
    return node?.hasLease ? { renewTime: leaseRenewTime(world, node) } : null;
  },
  clusterLease: leaseView,
  jobs: (world, { node }) => ({
    jobs: byPlace(world.jobs.on(node).filter((job) => job.own)).map(jobView),
    pods: byPlace((node === NO_NODE ? world.pods.all() : world.pods.on(node)).filter(isJobPod))
      .filter(({ run: { job } }) => job.own && job.node === node)
      .map(jobPodView),
  }),
  pods: (world, { node }) => byPlace(world.pods.on(node).filter((pod) => pod.bound)).map((pod) => podView(world, pod)),
  allPods: (world) => byPlace(world.pods.all().filter((pod) => pod.bound)).map((pod) => podView(world, pod)),
  workloads: (world, { wanted }) =>
    wanted.map((ref) => {
      const workload = world.workloads.get(workloadName(ref));
      const owner = denialOf(world, "workloads") ? "unreadable" : workload ? ownerView(world, workload) : "deleted";
      const pods = byPlace(ref.kind === "DaemonSet" ? [] : (workload?.pods ?? [])).map((pod) => podView(world, pod));
      return workloadView(ref, owner, pods);
    }),
  budgets: (world) => byPlace(world.budgets.map((budget) => budgetView(world, budget))),
  claims: (world, { claims }) => claimViews(world, claims),
  attachments,
  readiness(world) {
    const denial = denialOf(world, "readiness");
    const failing = world.failingChecks.map(({ name }) => `[-]${name} failed: reason withheld`);
    return denial ? { unread: denial.message } : { ready: failing.length === 0, failing };
  },
  deprecatedApis(world) {
    const denial = denialOf(world, "deprecatedApis");
    return denial ? { unread: denial.message } : { apis: structuredClone(world.deprecatedApis) };
  },
  exists: (world, read) => exists(world, read.resource, read),
  secret(world, place) {
    const secret = world.secrets.get(keyOf(place));
    if (secret === undefined) return null;
    const { revision, content, madeByFleetroll } = secret;
    return { resourceVersion: String(revision), hash: secretHash(place.name, content), madeByFleetroll };
  },
  dryRun(world, { job }) {
    requirePermission(world, "createJob");
    return podRefusal(world, job.metadata, templateOf(job)) ?? jobRefusal(world, job) ?? null;
  },
  warning(world, { namespace, uid }) {
    const warning = denialOf(world, "warning") ? undefined : world.warnings.get(keyOf({ namespace, name: uid }));
    return warning ? { ...warning } : null;
  },
  logs,
  permissions: (world, { wanted }) => wanted.map((permission) => isAllowed(world, permission)),
  rivalPlans(world, { names, orUpgradeImage }) {
    const visible = denialOf(world, "rivalPlans") ? [] : world.rivals;
    const found = visible.filter(
      ({ name, image }) => names.includes(name) || (orUpgradeImage && isUpgradeImage(image ?? "")),
    );
    return byPlace(found).map(({ image: _image, ...plan }) => plan);
  },
  rancherManagesVersion: ({ rancher }) => rancher?.managesVersion ?? false,
  rivalPods: (world) =>
    world.pods.all().flatMap((pod) => {
      const { [CONTROLLER_LABEL]: controller = CONTROLLER_NAME, [NODE_LABEL]: node } = pod.labels;
      const { namespace, name } = pod;
      return controller === CONTROLLER_NAME || node === undefined || hasFinished(pod) ? [] : { namespace, name, node };
    }),
  objects(world, { apiVersion, objectKind }) {
    if (isSecretKind(apiVersion, objectKind)) return { unlisted: "secret" };
    const ofKind = world.objects?.get(`${apiVersion} ${objectKind}`);
    if (!ofKind) return { unlisted: "unknown-kind" };
    requirePermission(world, "objects");
    const objects = [...ofKind.values()].sort((a, b) => (a.key < b.key ? -1 : 1));
    if (Buffer.byteLength(JSON.stringify(objects)) > MAX_OBJECTS_BYTES) return { unlisted: "too-large" };
    return { objects: structuredClone(objects) };
  },
};

/** These reads handle a missing permission themselves, instead of throwing. */
const SELF_GUARDED: ReadKind[] = [
  "warning",
  "logs",
  "rivalPlans",
  "objects",
  "readiness",
  "deprecatedApis",
  "workloads",
];

/** The version of the first API server that is up. */
function apiVersion(world: World): string {
  const servers = byName(world.servers).filter(({ labels }) => CONTROL_PLANE_LABELS.some((key) => key in labels));
  const node = servers.find(({ ready }) => ready) ?? servers[0] ?? world.nodes.values().next().value;
  return (world.kubeadm ? node?.controlPlane : node?.version) ?? FALLBACK_VERSION;
}

function logs(world: World, { namespace, pod: name, mask }: Read<"logs">): string[] {
  const pod = world.pods.get({ namespace, name });
  if (mask.length > 0 && denialOf(world, "secret")) return [];
  const secrets = mask.flatMap((secret) => world.secrets.get(keyOf({ namespace, name: secret }))?.content ?? []);
  const masked = (lines: string[] = []): string[] => maskLog(lines.join("\n"), valuesOfSecrets(secrets));
  if (pod?.crashing) return denialOf(world, "logs") ? [] : masked(pod.crashing.logs);
  if (pod?.run?.started !== true) return [];
  // A failed container's last lines are its termination message too, which needs no kubelet to serve it.
  const served = world.kubeletRuns(pod.node) && denialOf(world, "logs") === undefined;
  const { refusal, script } = pod.run;
  return served || pod.phase === "Failed" ? masked(refusal ?? script?.logs) : [];
}
