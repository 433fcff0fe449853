import { describe, expect, it } from "vitest";
import { runJob } from "../../../../shared/engine/node/job.ts";
import { stepJobName } from "../../../../shared/engine/node/launch-job.ts";
import { aNodeContext, anActiveTask, NOW } from "../../../support/engine.ts";

const NO_IMAGE = { phase: "Pending", started: false, waiting: { reason: "ErrImagePull", message: "not found" } };

/** The upgrade Job was created `ageMs` ago, with a deadline of a minute. */
function follow({ job, pods = [], ageMs = 0, run, task }) {
  const name = stepJobName(anActiveTask(), "upgrade");
  const record = { name, step: "upgrade", at: NOW - ageMs, confirmed: true, failedPods: 0 };
  const jobs = {
    jobs: job ? [{ namespace: "system-upgrade", name, failedPods: 0, ...job }] : [],
    pods: pods.map((pod) => ({
      namespace: "system-upgrade",
      name: "pod",
      job: name,
      phase: "Running",
      started: true,
      ...pod,
    })),
  };
  const context = aNodeContext({
    task: anActiveTask({ job: record, deadlineMs: 60_000, ...run }, task),
    cluster: { jobs },
  });
  return runJob(context, "upgrade");
}

describe("an upgrade Job", () => {
  it.each([
    ["whose pod runs", { job: {}, pods: [{}] }, "waiting JobRunning", true],
    ["whose pod has succeeded", { job: {}, pods: [{ phase: "Succeeded" }] }, "done", true],
    ["whose pod has failed", { job: { failedPods: 1 }, pods: [{ phase: "Failed" }] }, "waiting JobRunning", true],
    ["that has failed", { job: { failedPods: 1, verdict: { succeeded: false } } }, "failed JobFailed", true],
    ["with no image", { job: {}, pods: [NO_IMAGE] }, "waiting ImagePull", false],
    ["with no image just before its deadline", { job: {}, pods: [NO_IMAGE], ageMs: 55_000 }, "failed ImagePull", false],
    ["that was deleted", {}, "again", true],
    ["that was deleted, while its pod runs", { pods: [{}] }, "waiting JobLost", true],
    ["that was deleted too often", { run: { spent: 4 } }, "failed JobLost", true],
  ])("%s", async (_what, state, expected, touched) => {
    const { kind, task, ending } = await follow(state);
    expect([`${kind} ${(ending ?? task.why)?.reason ?? ""}`.trim(), task.run.touched]).toEqual([expected, touched]);
  });

  it("names the settings of a recipe's image, and says that it continues only while it does", async () => {
    const state = { job: {}, pods: [NO_IMAGE], task: { part: "node" } };
    const [blocked, failed] = [await follow(state), await follow({ ...state, ageMs: 55_000 })];
    expect(blocked.task.why.message).toMatch(/exists, and kubernetes.registry. It continues once the node can pull/);
    expect(failed.ending.message).toMatch(/exists, and kubernetes.registry. The Job's deadline of 1m has passed/);
  });
});
