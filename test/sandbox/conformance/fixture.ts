import { expect } from "vitest";
import { JOB_NODE_ANNOTATION } from "../../../shared/model/job-manifest.ts";
import { CONTROLLER_LABEL, CONTROLLER_NAME, NODE_LABEL, nodeLabelValue } from "../../../shared/model/labels.ts";
import type { World } from "./world.ts";

export const NAMESPACE = "system-upgrade";
export const ACCOUNT = "upgrader";
export const IMAGE = "rancher/k3s-upgrade:v1.34.1-k3s1";
export const NEW_VERSION = "v1.34.1+k3s1";

export const DONE = { result: "done" };
export const STALE = { result: "stale" };

let jobCount = 0;

/** Each has a new name: the Job controller can stall on a name that it has just seen deleted. */
export function aJob({ node = "w1", namespace = NAMESPACE, account = ACCOUNT, step = "upgrade", ...spec } = {}) {
  const marks = {
    labels: { [CONTROLLER_LABEL]: CONTROLLER_NAME, [NODE_LABEL]: nodeLabelValue(node) },
    annotations: { [JOB_NODE_ANNOTATION]: node },
  };
  const nodeSelectorTerms = [{ matchFields: [{ key: "metadata.name", operator: "In", values: [node] }] }];
  const env = [{ name: "SYSTEM_UPGRADE_PLAN_LATEST_VERSION", value: "v1.34.1-k3s1" }];
  const pod = {
    restartPolicy: "Never",
    serviceAccountName: account,
    hostPID: true,
    affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
    tolerations: [{ operator: "Exists" }],
    containers: [{ name: step, image: IMAGE, env, securityContext: { privileged: true } }],
  };
  return {
    apiVersion: "batch/v1",
    kind: "Job",
    metadata: { name: `job-${++jobCount}`, namespace, ...marks },
    spec: { backoffLimit: 0, podReplacementPolicy: "Failed", ...spec, template: { metadata: marks, spec: pod } },
  };
}

/** A world with the workers w1 and w2, a client of it, and shorthand for both. */
export async function createFixture(world: World) {
  await world.addNodes({ name: "w1" }, { name: "w2" });
  const client = world.connect();
  const read = (question) => client.read(question);
  const act = (action) => client.act(action, world.now() + 60_000);
  const must = async (action) => expect(await act(action)).toEqual(DONE);
  const node = (name = "w1") => read({ kind: "node", name });
  const jobs = (name = "w1") => read({ kind: "jobs", node: name });

  return {
    world,
    client,
    read,
    act,
    must,
    node,
    jobs,
    pods: (name = "w1") => read({ kind: "pods", node: name }),
    patchNode: async (change, name = "w1") =>
      act({ kind: "patchNode", name, resourceVersion: (await node(name)).resourceVersion, ...change }),
    async makeRoomForJobs() {
      await must({ kind: "createNamespace", name: NAMESPACE });
      await must({ kind: "createServiceAccount", namespace: NAMESPACE, name: ACCOUNT });
    },
    /** Creates the Job, and gives what an action needs to name it. */
    async start(job = aJob()) {
      await must({ kind: "createJob", job });
      const { name, namespace, annotations } = job.metadata;
      const { uid } = (await jobs(annotations[JOB_NODE_ANNOTATION])).jobs.find((view) => view.name === name);
      return { namespace, name, uid };
    },
    /** Waits until w1's Jobs and pods look like that, and gives them. */
    untilJobs: (expected) =>
      world.until(async () => {
        const seen = await jobs();
        expect(seen).toMatchObject(expected);
        return seen;
      }),
  };
}
