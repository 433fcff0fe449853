import { SECOND } from "../shared/time/clock.ts";
import { isSchedulable, releaseAll } from "./objects.ts";
import type { OperatorSetup, Releasable } from "./setup.ts";
import { addPod } from "./workloads.ts";
import type { World } from "./world.ts";

/** Manages one node's pod and budget. Returns a function that deletes the budget and stops managing both. */
function manage(world: World, setup: OperatorSetup, node: string): () => void {
  const { namespace = "default", liftAfterMs = SECOND } = setup;
  const name = `${setup.name}-${node}`;
  const labels = { app: setup.name, instance: name };
  let stopped = false;
  let lift: (() => void) | undefined;

  const cordoned = (): boolean => world.nodes.get(node)?.cordonedBy !== undefined;
  const inService = (): boolean => isSchedulable(world.nodes.get(node));
  const until = (condition: () => boolean, proceed: () => void): void =>
    world.whenUnless(() => stopped, condition, proceed);

  const protect = (): void => {
    if (!world.pods.get({ namespace, name })) {
      // No controller of Kubernetes' own replaces it.
      const pod = addPod(world, { name, namespace, node, labels, controller: "none" });
      pod.controller = { apiVersion: "operator.example.com/v1", kind: "InstanceManager", name };
    }
    lift ??= world.keep(world.budgets, { name, namespace, matchLabels: labels, minAvailable: 1 });
    until(() => cordoned() || !world.pods.get({ namespace, name }), react);
  };
  const react = (): void => {
    world.timeline.after(liftAfterMs, () => {
      if (cordoned()) {
        lift?.();
        lift = undefined;
      }
      until(() => inService() && world.pods.get({ namespace, name })?.deletionAt === undefined, protect);
    });
  };
  until(inService, protect);
  return () => {
    stopped = true;
    lift?.();
  };
}

/**
 * Does what Longhorn does with its instance managers: a pod on each node under a budget that allows no eviction. The
 * budget goes once the node is cordoned, and both are back once it is in service again.
 */
export function addOperator(world: World, setup: OperatorSetup): Releasable {
  return releaseAll((setup.nodes ?? [...world.nodes.keys()]).map((node) => ({ release: manage(world, setup, node) })));
}
