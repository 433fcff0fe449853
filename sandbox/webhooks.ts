import type { Refusal } from "../shared/model/observations.ts";
import { isHealthy } from "./budgets.ts";
import type { ObjectSetup, WebhookSetup } from "./setup.ts";
import type { World } from "./world.ts";

type Resource = WebhookSetup["sees"][number];

/** The configuration and the Service, as a cluster lists them. */
export function webhookObjects(setup: WebhookSetup): ObjectSetup[] {
  const { name, namespace = "default", sees, failOpen, except } = setup;
  const rules = sees.map((resource) => ({
    apiGroups: [resource === "jobs" ? "batch" : ""],
    operations: [resource === "nodes" ? "UPDATE" : "CREATE"],
    resources: [resource],
  }));
  const spared = except ? [{ key: "kubernetes.io/metadata.name", operator: "NotIn", values: except }] : [];
  const webhook = {
    ...{ name: `${name}.example.com`, rules, failurePolicy: failOpen ? "Ignore" : "Fail" },
    ...{ clientConfig: { service: { namespace, name } }, namespaceSelector: { matchExpressions: spared } },
  };
  const kind = `${setup.mutating ? "Mutating" : "Validating"}WebhookConfiguration`;
  return [
    { apiVersion: "admissionregistration.k8s.io/v1", kind, metadata: { name }, webhooks: [webhook] },
    { apiVersion: "v1", kind: "Service", metadata: { namespace, name }, spec: { selector: { app: name } } },
  ];
}

function isUp(world: World, { name, namespace = "default" }: WebhookSetup): boolean {
  return world.pods
    .all()
    .some((pod) => pod.namespace === namespace && pod.labels.app === name && isHealthy(world, pod));
}

/** The API server's answer, where a fail-closed webhook that sees the request has no pod. */
export function webhookRefusal(world: World, resource: Resource, namespace = ""): Refusal | undefined {
  const down = world.webhooks.find(
    (each) => !each.failOpen && each.sees.includes(resource) && !each.except?.includes(namespace) && !isUp(world, each),
  );
  return (
    down && {
      status: 500,
      message: `Internal error occurred: failed calling webhook "${down.name}.example.com": failed to call webhook: no endpoints available for service "${down.name}"`,
    }
  );
}
