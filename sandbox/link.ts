import type { Action, Outcome } from "../shared/model/actions.ts";
import type { ClusterClient } from "../shared/model/cluster-client.ts";
import type { Answer, Read, ReadKind } from "../shared/model/observations.ts";
import { denialOf, requireAccess } from "./access.ts";
import { createJob, deleteJob, setTtl } from "./job-controller.ts";
import { createNamespace, createServiceAccount, deleteLease, putLease, putSecret } from "./namespaced.ts";
import { patchNode } from "./nodes.ts";
import { DONE, refused, STALE } from "./outcomes.ts";
import { removePod } from "./pod-removal.ts";
import { answer } from "./reads.ts";
import { restartDeployment } from "./workloads.ts";
import type { World } from "./world.ts";

export function clientFor(world: World): ClusterClient {
  const watches = new Set<() => void>();

  return {
    async read<K extends ReadKind>(read: Read<K>): Promise<Answer<K>> {
      const kind: ReadKind = read.kind;
      world.reads[kind] = (world.reads[kind] ?? 0) + 1;
      requireAccess(world);
      return answer(world, read);
    },

    async act(action, expiresAt): Promise<Outcome> {
      if (world.timeline.now() > expiresAt) return { result: "expired" };
      world.actions[action.kind] = (world.actions[action.kind] ?? 0) + 1;
      requireAccess(world);
      const denial = denialOf(world, action.kind);
      return denial ? refused(denial) : perform(world, action);
    },

    watch(onChange): () => void {
      const leave = world.keep(world.watchers, () => onChange());
      watches.add(leave);
      return () => {
        watches.delete(leave);
        leave();
      };
    },

    close(): void {
      for (const leave of watches) leave();
      watches.clear();
    },
  };
}

function perform(world: World, action: Action): Outcome {
  switch (action.kind) {
    case "patchNode":
      return patchNode(world, action);
    case "removePod":
      return removePod(world, action);
    case "restartDeployment":
      return restartDeployment(world, action);
    case "createJob":
      return createJob(world, action.job);
    case "deleteJob":
    case "expireJob": {
      const job = world.jobs.get(action);
      if (job === undefined || job.uid !== action.uid) return STALE;
      if (action.kind === "deleteJob") deleteJob(world, job, "fleetroll");
      else setTtl(world, job, action.ttlSeconds);
      return DONE;
    }
    case "createNamespace":
      return createNamespace(world, action.name);
    case "createServiceAccount":
      return createServiceAccount(world, action);
    case "putSecret":
      return putSecret(world, action);
    case "putLease":
      return putLease(world, action);
    case "deleteLease":
      return deleteLease(world, action.resourceVersion);
  }
}
