import type { Labels } from "../../model/labels.ts";
import type { PodView } from "../../model/observations.ts";
import { namespaceSchema, serviceSchema, type Webhook, webhookConfigurationSchema } from "../../model/webhooks.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import { webhookAtRisk } from "../conditions/preflight.ts";
import { revisionOf } from "../context.ts";
import { buildJob } from "../jobs/plan-job.ts";
import { matches } from "../selectors.ts";
import type { Finding, PreflightContext } from "./context.ts";
import { type DrainForecast, findTotalRemoval, listObjects, type TotalRemoval } from "./removals.ts";

const KINDS = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];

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
  /** What the node cannot be while this is refused, such as "drained". */
  purpose: string;
}

interface ConfiguredWebhook extends Webhook {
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

function intercepts(webhook: Webhook, attempt: Attempt, namespaces: Map<string, Labels>): boolean {
  const { namespace, labels } = attempt;
  if (!hasRuleFor(webhook, attempt) || !matches(webhook.objectSelector, labels)) return false;
  if (namespace === undefined) return true;
  return matches(webhook.namespaceSelector, { ...namespaces.get(namespace), "kubernetes.io/metadata.name": namespace });
}

function podAttempt({ namespace, labels }: PodView, request: Request, purpose: string): Attempt {
  return { ...request, namespace, labels, purpose };
}

/** What has to be admitted between the first eviction and the uncordon. */
function attemptsOf(context: PreflightContext, { task, drain }: TotalRemoval, leaving: PodView[]): Attempt[] {
  const node = context.nodes.find(({ name }) => name === task.node);
  if (!node) return [];
  const { plan } = revisionOf(context, task.revision);
  const { version, hash } = task;
  const { metadata, spec } = buildJob({ plan, version, hash, node, step: "upgrade", name: "upgrade", backoffLimit: 0 });
  const { namespace } = metadata;
  return [
    { ...UPDATE_NODE, labels: node.labels, purpose: "uncordoned" },
    { ...CREATE_JOB, namespace, labels: metadata.labels, purpose: "upgraded" },
    { ...CREATE_POD, namespace, labels: spec.template.metadata.labels, purpose: "upgraded" },
    ...leaving.map((pod) => podAttempt(pod, DELETE_POD, "drained")),
    // An Eviction has no labels of its own.
    ...(drain.disableEviction ? [] : leaving.map((pod) => ({ ...podAttempt(pod, EVICT_POD, "drained"), labels: {} }))),
  ];
}

function checkWebhook(
  context: PreflightContext,
  forecast: DrainForecast,
  { webhook, removal }: { webhook: ConfiguredWebhook; removal: TotalRemoval },
  namespaces: Map<string, Labels>,
): Finding[] {
  const { pod, task, stranded } = removal;
  const leaving = forecast.pods.filter(({ uid, node }) => node === pod.node && forecast.removals.has(uid));
  const { name, configuration } = webhook;
  const facts = { node: task.node, webhook: name, pod: `${pod.namespace}/${pod.name}`, configuration };
  const place = { node: task.node, task, subject: name };
  const refused =
    stranded && attemptsOf(context, removal, leaving).find((each) => intercepts(webhook, each, namespaces));
  if (refused) return [{ ...webhookAtRisk(facts, { nodeCannotBe: refused.purpose }), ...place, effect: "blocks" }];
  const admits = (other: PodView): boolean =>
    intercepts(webhook, podAttempt(other, CREATE_POD, "replaced"), namespaces);
  const harm = admits(pod) ? "own-successor" : stranded && leaving.some(admits) && "other-pods";
  return harm ? [{ ...webhookAtRisk(facts, harm), ...place, effect: "warns" }] : [];
}

async function readFailClosedWebhooks(reader: ClusterReader): Promise<ConfiguredWebhook[]> {
  const lists = KINDS.map((kind) =>
    listObjects(reader, "admissionregistration.k8s.io/v1", kind, webhookConfigurationSchema),
  );
  return (await Promise.all(lists))
    .flat()
    .flatMap(({ kind, metadata, webhooks }) =>
      webhooks.map((webhook) => ({ ...webhook, configuration: `${kind.toLowerCase()} ${metadata.name}` })),
    )
    .filter((webhook) => webhook.failurePolicy === "Fail" && webhook.clientConfig.service)
    .filter((webhook) => REQUESTS.some((request) => hasRuleFor(webhook, request)));
}

/** Finds fail-closed webhooks that a drain would leave without a pod. Each list is read only if it is needed. */
export async function checkWebhooks(context: PreflightContext, forecast: DrainForecast): Promise<Finding[]> {
  const { reader } = context;
  const all = await readFailClosedWebhooks(reader);
  if (all.length === 0) return [];
  const services = await listObjects(reader, "v1", "Service", serviceSchema);
  const atRisk = all.flatMap((webhook) => {
    const { namespace, name } = webhook.clientConfig.service ?? {};
    const service = services.find(({ metadata }) => metadata.namespace === namespace && metadata.name === name);
    if (!service) return [];
    const selector = { matchLabels: service.spec.selector };
    const removal = findTotalRemoval(
      forecast.pods.filter((pod) => pod.namespace === namespace && matches(selector, pod.labels)),
      forecast,
    );
    return removal && (removal.stranded || removal.replicas === 1) ? { webhook, removal } : [];
  });
  if (atRisk.length === 0) return [];
  const namespaces = await listObjects(reader, "v1", "Namespace", namespaceSchema);
  const labels = new Map(namespaces.map(({ metadata }) => [metadata.name, metadata.labels]));
  return atRisk.flatMap((risk) => checkWebhook(context, forecast, risk, labels));
}
