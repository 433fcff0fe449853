import { expect, it } from "vitest";
import { buildJob, jobName } from "../../../../shared/engine/jobs/plan-job.ts";
import { aPlan } from "../../../support/engine.ts";
import { pathOf, useSharedControlPlane } from "../../../support/fixtures.ts";
import { aJobInput } from "./plans.ts";

const { api } = await useSharedControlPlane();
const DRY_RUN = "?dryRun=All&fieldValidation=Strict";
const volumes = [{ name: "logs", source: "/var/log", destination: "/logs" }];
const plan = aPlan(
  {
    serviceAccountName: "robot",
    secrets: [{ name: "a.b" }, { name: "a.b", path: "again" }, { name: "x".repeat(253), defaultMode: 0o755 }],
    imagePullSecrets: [{ name: "registry" }],
    priorityClassName: "system-node-critical",
    prepare: { image: "own", volumes },
    upgrade: { image: "own", volumes, envs: [{ name: "A", value: "b" }], envFrom: [{ secretRef: { name: "env" } }] },
  },
  { name: `${"p".repeat(15)}.${"q".repeat(47)}` },
);

async function dryRun(step, os, level) {
  const labels = { "pod-security.kubernetes.io/enforce": level };
  const namespace = `jobs-${level}`;
  if (!(await api.find(pathOf("namespaces", { name: namespace })))) {
    await api.create(pathOf("namespaces"), { metadata: { name: namespace, labels } });
    await api.create(pathOf("serviceaccounts", { namespace }), { metadata: { name: "robot" } });
  }
  const node = { name: `${"n".repeat(51)}.${"example.".repeat(20)}com`, labels: { "kubernetes.io/os": os } };
  const name = jobName({ runId: "run", node: node.name, plan: plan.metadata.name, step, attempt: 1 });
  const job = buildJob(aJobInput({ plan: { ...plan, metadata: { ...plan.metadata, namespace } }, node, step, name }));
  const { metadata, spec } = job.spec.template;
  const accepted = await api.create(pathOf("jobs", { namespace }) + DRY_RUN, job);
  expect(accepted.spec.podReplacementPolicy).toBe("Failed");
  return api.create(pathOf("pods", { namespace }) + DRY_RUN, { metadata: { ...metadata, name }, spec });
}

it("the API server accepts the Job and the pod of every step, with the longest names", async () => {
  for (const os of ["linux", "windows"]) {
    for (const step of ["prepare", "pull", "upgrade"]) {
      expect((await dryRun(step, os, "privileged")).spec.containers).toMatchObject([{ name: step }]);
    }
  }
});

it("the restricted Pod Security level admits the pull, and not the upgrade", async () => {
  expect((await dryRun("pull", "linux", "restricted")).spec.containers).toHaveLength(1);
  await expect(dryRun("upgrade", "linux", "restricted")).rejects.toThrow("violates PodSecurity");
});
