import { planSchema } from "../../../../shared/model/plan.ts";

export function aPlan(spec = {}, metadata = {}) {
  return planSchema.parse({
    apiVersion: "upgrade.cattle.io/v1",
    kind: "Plan",
    metadata: { name: "agent-plan", ...metadata },
    spec: {
      concurrency: 1,
      nodeSelector: {},
      version: "v1.34.1+k3s1",
      upgrade: { image: "rancher/k3s-upgrade" },
      ...spec,
    },
  });
}

export function aJobInput(changes = {}) {
  return {
    plan: aPlan(),
    version: "v1.34.1+k3s1",
    hash: "a".repeat(56),
    node: { name: "w1", labels: {} },
    step: "upgrade",
    name: "job-1",
    backoffLimit: 3,
    ...changes,
  };
}
