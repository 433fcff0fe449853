import { aPlan } from "../../../support/engine.ts";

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
