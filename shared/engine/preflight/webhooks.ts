import type { Labels } from "../../model/labels.ts";
import type { PodView } from "../../model/observations.ts";
import { namespaceSchema, serviceSchema, type Webhook, webhookConfigurationSchema } from "../../model/webhooks.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import { revisionOf } from "../context.ts";
import { buildJob } from "../jobs/plan-job.ts";
import { matches } from "../selectors.ts";
import type { Finding, Prospect } from "./finding.ts";
import { listObjects } from "./list-objects.ts";
import { type Drains, type Loss, lossOf } from "./losses.ts";

const KINDS = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];

/** A request as admission sees it. */
interface Request {
  operation: string;
  group: string;
  /** With its subresource. */
  resource: string;
}

interface Attempt extends Request {
  /** Absent for a Node. */
  namespace?: string;
  labels: Labels;
  /** What cannot be done while it is refused. */
  purpose: string;
}

interface Guard extends Webhook {
  /** As kubectl names it. */
  configuration: string;
}

const CREATE_POD: Request = { operation: "CREATE", group: "", resource: "pods" };
/** The kubelet sends it too, once an evicted pod has stopped. */
const DELETE_POD: Request = { operation: "DELETE", group: "", resource: "pods" };
const EVICT_POD: Request = { operation: "CREATE", group: "", resource: "pods/eviction" };
const CREATE_JOB: Request = { operation: "CREATE", group: "batch", resource: "jobs" };
const UPDATE_NODE: Request = { operation: "UPDATE", group: "", resource: "nodes" };
const REQUESTS = [CREATE_POD, DELETE_POD, EVICT_POD, CREATE_JOB, UPDATE_NODE];

function isAmong(value: string, allowed: string[]): boolean {
  return allowed.includes(value) || allowed.includes("*");
}

function hasRuleFor({ rules }: Webhook, { operation, group, resource }: Request): boolean {
  const [name = "", subresource = ""] = resource.split("/");
  const namesIt = (pattern: string): boolean => {
    const [ofName = "", ofSubresource = ""] = pattern.split("/");
    return isAmong(name, [ofName]) && isAmong(subresource, [ofSubresource]);
  };
  return rules.some(
    (rule) =>
      isAmong(operation, rule.operations) &&
      isAmong(group, rule.apiGroups) &&
      isAmong(name === "nodes" ? "Cluster" : "Namespaced", [rule.scope]) &&
      rule.resources.some(namesIt),
  );
}

function sees(webhook: Webhook, attempt: Attempt, namespaces: Map<string, Labels>): boolean {
  const { namespace, labels } = attempt;
  if (!hasRuleFor(webhook, attempt) || !matches(webhook.objectSelector, labels)) return false;
  if (namespace === undefined) return true;
  return matches(webhook.namespaceSelector, { ...namespaces.get(namespace), "kubernetes.io/metadata.name": namespace });
}

function about({ namespace, labels }: PodView, request: Request, purpose: string): Attempt {
  return { ...request, namespace, labels, purpose };
}

/** What has to be admitted between the first eviction and the uncordon. */
function attemptsOf(prospect: Prospect, { task, drain }: Loss, leaving: PodView[]): Attempt[] {
  const node = prospect.nodes.find(({ name }) => name === task.node);
  if (!node) return [];
  const { plan } = revisionOf(prospect, task.revision);
  const { version, hash } = task;
  const { metadata, spec } = buildJob({ plan, version, hash, node, step: "upgrade", name: "upgrade", backoffLimit: 0 });
  const { namespace } = metadata;
  return [
    { ...UPDATE_NODE, labels: node.labels, purpose: "uncordoned" },
    { ...CREATE_JOB, namespace, labels: metadata.labels, purpose: "upgraded" },
    { ...CREATE_POD, namespace, labels: spec.template.metadata.labels, purpose: "upgraded" },
    ...leaving.map((pod) => about(pod, DELETE_POD, "drained")),
    // An Eviction has no labels of its own.
    ...(drain.disableEviction ? [] : leaving.map((pod) => ({ ...about(pod, EVICT_POD, "drained"), labels: {} }))),
  ];
}

function findingOn(
  prospect: Prospect,
  drains: Drains,
  { guard, loss }: { guard: Guard; loss: Loss },
  namespaces: Map<string, Labels>,
): Finding[] {
  const { pod, task, stranded } = loss;
  const leaving = drains.pods.filter(({ uid, node }) => node === pod.node && drains.removals.has(uid));
  const taken = `The drain of node ${task.node} would take the last pod of the fail-closed admission webhook ${guard.name}, ${pod.namespace}/${pod.name}`;
  const remedy = `Run a replica on another node, or set failurePolicy: Ignore with: kubectl edit ${guard.configuration}`;
  const found = { reason: "WebhookAtRisk", node: task.node, task, subject: guard.name } as const;
  const refused = stranded && attemptsOf(prospect, loss, leaving).find((each) => sees(guard, each, namespaces));
  if (refused) {
    const message = `${taken}, which has nowhere else to run. The node could then not be ${refused.purpose}. ${remedy}`;
    return [{ ...found, effect: "blocks", message }];
  }
  const admits = (other: PodView): boolean => sees(guard, about(other, CREATE_POD, "replaced"), namespaces);
  const harm = admits(pod)
    ? "The webhook has to admit that pod's own successor, and may be gone by then."
    : stranded && leaving.some(admits) && "Until the node is back, the evicted pods that it sees cannot be replaced.";
  return harm ? [{ ...found, effect: "warns", message: `${taken}. ${harm} ${remedy}` }] : [];
}

async function guards(reader: ClusterReader): Promise<Guard[]> {
  const lists = KINDS.map((kind) =>
    listObjects(reader, "admissionregistration.k8s.io/v1", kind, webhookConfigurationSchema),
  );
  return (await Promise.all(lists))
    .flat()
    .flatMap(({ kind, metadata, webhooks }) =>
      webhooks.map((webhook) => ({ ...webhook, configuration: `${kind.toLowerCase()} ${metadata.name}` })),
    )
    .filter((guard) => guard.failurePolicy === "Fail" && guard.clientConfig.service)
    .filter((guard) => REQUESTS.some((request) => hasRuleFor(guard, request)));
}

/** Fail-closed webhooks that a drain would leave without a pod. Each list is read only if the one before calls for it. */
export async function webhookFindings(reader: ClusterReader, prospect: Prospect, drains: Drains): Promise<Finding[]> {
  const all = await guards(reader);
  if (all.length === 0) return [];
  const services = await listObjects(reader, "v1", "Service", serviceSchema);
  const atRisk = all.flatMap((guard) => {
    const { namespace, name } = guard.clientConfig.service ?? {};
    const service = services.find(({ metadata }) => metadata.namespace === namespace && metadata.name === name);
    if (!service) return [];
    const selector = { matchLabels: service.spec.selector };
    const loss = lossOf(
      drains.pods.filter((pod) => pod.namespace === namespace && matches(selector, pod.labels)),
      drains,
    );
    return loss && (loss.stranded || loss.replicas === 1) ? { guard, loss } : [];
  });
  if (atRisk.length === 0) return [];
  const namespaces = await listObjects(reader, "v1", "Namespace", namespaceSchema);
  const labels = new Map(namespaces.map(({ metadata }) => [metadata.name, metadata.labels]));
  return atRisk.flatMap((risk) => findingOn(prospect, drains, risk, labels));
}
