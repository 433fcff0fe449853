import { expect, it } from "vitest";
import { classifyPrepare, finishLabels, secretsUsedBy } from "../../../../shared/engine/jobs/plan-steps.ts";
import { aPlan } from "../../../support/engine.ts";

const K3S = "mirror.example.com:5000/rancher/k3s-upgrade";
const after = { kind: "after", plan: "server" };

it.each([
  [undefined, { kind: "none" }],
  [{ image: K3S, args: ["prepare", "server"] }, after],
  [{ image: K3S, command: ["sh", "-c", "upgrade.sh prepare 'server'"] }, after],
  [
    { image: K3S, args: ["prepare", "other"] },
    { kind: "outside", plan: "other" },
  ],
  [{ image: K3S, args: ["prepare", "agent-plan"] }, { kind: "none" }],
  [{ image: K3S, command: ["sh", "-c", "df /host"] }, { kind: "job" }],
  [{ image: "own", args: ["prepare", "server"] }, after],
  [{ image: "own", args: ["server"] }, after],
  [{ image: "own", args: ["wait-for", "server"] }, after],
  [{ image: "own", args: ["wait", "--plan", "server"] }, after],
  [{ image: "rancher/kubectl", args: ["wait", "--for=condition=Complete", "plan/server"] }, after],
  [{ image: "own", args: ["prepare", "disks"] }, { kind: "job" }],
  [{ image: "own", args: ["backup", "--role", "server"] }, { kind: "job" }],
])("takes the prepare %j as %j", (prepare, result) => {
  expect(classifyPrepare(aPlan({ prepare }), ["server", "agent-plan"])).toEqual(result);
});

it("labels a finished node with the hash and the expanded postCompleteLabels", () => {
  const postCompleteLabels = { at: "$(LATEST_VERSION)_$(LATEST_HASH)", "plan.upgrade.cattle.io/agent-plan": "x" };
  expect(finishLabels(aPlan({ postCompleteLabels }), "v1.34.1+k3s1", "abc")).toEqual({
    at: "v1.34.1-k3s1_abc",
    "plan.upgrade.cattle.io/agent-plan": "abc",
  });
});

it("cuts an expanded label to a value that Kubernetes accepts", () => {
  const plan = aPlan({ postCompleteLabels: { at: "$(LATEST_HASH)-$(LATEST_VERSION)" } });
  expect(finishLabels(plan, "v1.34.1", "a".repeat(56)).at).toBe(`${"a".repeat(56)}-v1.34`);
});

it("lists each Secret once, as required if any use requires it", () => {
  const plan = aPlan({
    secrets: [{ name: "script" }, { name: "loose", ignoreUpdates: true }, { name: "both", ignoreUpdates: true }],
    imagePullSecrets: [{ name: "registry" }, { name: "script" }],
    prepare: { image: "own", envFrom: [{ secretRef: { name: "both" } }, { configMapRef: { name: "map" } }] },
    upgrade: {
      image: "own",
      envs: [{ name: "A", valueFrom: { secretKeyRef: { name: "key", key: "k", optional: true } } }],
    },
  });
  expect(secretsUsedBy(plan)).toEqual([
    { name: "script", optional: false, hashed: true },
    { name: "loose", optional: true, hashed: false },
    { name: "both", optional: false, hashed: false },
    { name: "key", optional: true, hashed: false },
    { name: "registry", optional: true, hashed: false },
  ]);
});

it("needs no Secret for a prepare that is never run", () => {
  const prepare = { image: K3S, args: ["prepare", "server"], envFrom: [{ secretRef: { name: "unused" } }] };
  expect(secretsUsedBy(aPlan({ prepare }))).toEqual([]);
});
