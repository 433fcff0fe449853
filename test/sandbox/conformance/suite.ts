import { beforeEach } from "vitest";
import { admissionContract } from "./admission.ts";
import { clientContract } from "./client.ts";
import { drainsContract } from "./drains.ts";
import { createFixture } from "./fixture.ts";
import { jobsContract } from "./jobs.ts";
import { kubeadmContract } from "./kubeadm.ts";
import { leaseContract } from "./lease.ts";
import { nodesContract } from "./nodes.ts";
import { objectsContract } from "./objects.ts";
import { otherControllersContract } from "./other-controllers.ts";
import { podsContract } from "./pods.ts";
import { preflightContract } from "./preflight.ts";
import { secretsContract } from "./secrets.ts";
import { workloadsContract } from "./workloads.ts";
import type { World } from "./world.ts";

/** Everything that a ClusterClient promises. It runs against the sandbox and a real API server, so they cannot drift. */
export function conformanceSuite(createWorld: () => World): void {
  beforeEach(async (context) => {
    Object.assign(context, await createFixture(createWorld()));
  });

  clientContract();
  nodesContract();
  podsContract();
  workloadsContract();
  jobsContract();
  admissionContract();
  leaseContract();
  secretsContract();
  otherControllersContract();
  objectsContract();
  preflightContract();
  drainsContract();
  kubeadmContract();
}
