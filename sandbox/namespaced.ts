import { sameData } from "../shared/data/digest.ts";
import type { Action, Outcome, SecretContent } from "../shared/model/actions.ts";
import type { NamespacedName, Read, Refusal } from "../shared/model/observations.ts";
import { DONE, keyOf, refused, STALE } from "./objects.ts";
import { invalid, nameError } from "./validation.ts";
import type { World } from "./world.ts";

// Namespaces, and the plain objects in them that no controller works on.

type Resource = Read<"exists">["resource"];

const BUILT_IN_NAMESPACES = ["default", "kube-system", "kube-public", "kube-node-lease"];

export function exists(world: World, resource: Resource, place: NamespacedName): boolean {
  const { namespace, name } = place;
  if (resource === "namespace" && BUILT_IN_NAMESPACES.includes(name)) return true;
  if (resource === "serviceAccount" && name === "default") return hasNamespace(world, namespace);
  return world.names.has(`${resource}/${keyOf(place)}`);
}

function hasNamespace(world: World, name: string): boolean {
  return exists(world, "namespace", { namespace: name, name });
}

/** Makes its namespace too. */
export function ensure(world: World, resource: Resource, place: NamespacedName): void {
  world.names.add(`namespace/${place.namespace}/${place.namespace}`).add(`${resource}/${keyOf(place)}`);
  world.recheck();
}

export function missingNamespace(world: World, name: string): Refusal | undefined {
  return hasNamespace(world, name) ? undefined : { status: 404, message: `namespaces "${name}" not found` };
}

export function createNamespace(world: World, name: string): Outcome {
  const problem = nameError(name, 63);
  if (problem !== undefined) return refused(invalid("Namespace", name, problem));
  if (hasNamespace(world, name)) return STALE;
  ensure(world, "namespace", { namespace: name, name });
  return DONE;
}

function creationRefusal(world: World, kind: string, { namespace, name }: NamespacedName): Refusal | undefined {
  const problem = nameError(name, 253);
  return missingNamespace(world, namespace) ?? (problem === undefined ? undefined : invalid(kind, name, problem));
}

export function createServiceAccount(world: World, place: NamespacedName): Outcome {
  const refusal = creationRefusal(world, "ServiceAccount", place);
  if (refusal) return refused(refusal);
  if (exists(world, "serviceAccount", place)) return STALE;
  ensure(world, "serviceAccount", place);
  return DONE;
}

export function storeSecret(
  world: World,
  place: NamespacedName,
  content: SecretContent,
  madeByFleetroll: boolean,
): void {
  const old = world.secrets.get(keyOf(place));
  if (old?.madeByFleetroll === madeByFleetroll && sameData(old.content, content)) return;
  world.secrets.set(keyOf(place), { revision: world.nextSerial(), content: structuredClone(content), madeByFleetroll });
  ensure(world, "namespace", { namespace: place.namespace, name: place.namespace });
}

function forbiddenChange(old: SecretContent, next: SecretContent): string | undefined {
  if (old.type !== next.type) return `type: Invalid value: "${next.type}": field is immutable`;
  if (!old.immutable || (next.immutable && sameData(old.data, next.data))) return undefined;
  return "data: Forbidden: field is immutable when `immutable` is set";
}

export function putSecret(world: World, action: Extract<Action, { kind: "putSecret" }>): Outcome {
  const refusal = creationRefusal(world, "Secret", action);
  if (refusal) return refused(refusal);
  const old = world.secrets.get(keyOf(action));
  if (old?.revision.toString() !== action.resourceVersion) return STALE;
  const problem = old && forbiddenChange(old.content, action.content);
  if (problem !== undefined) return refused(invalid("Secret", action.name, problem));
  storeSecret(world, action, action.content, true);
  return DONE;
}

export function putLease(world: World, action: Extract<Action, { kind: "putLease" }>): Outcome {
  if (world.lease?.revision.toString() !== action.resourceVersion) return STALE;
  if (action.durationSeconds <= 0) {
    return refused(
      invalid("Lease.coordination.k8s.io", "fleetroll", "spec.leaseDurationSeconds: must be greater than 0"),
    );
  }
  world.lease = {
    uid: world.lease?.uid ?? world.newUid(),
    revision: world.nextSerial(),
    holder: action.holder,
    transitions: action.transitions,
    lapsesAt: world.timeline.now() + action.durationSeconds * 1000,
  };
  return DONE;
}

export function deleteLease(world: World, resourceVersion: string): Outcome {
  if (world.lease?.revision.toString() !== resourceVersion) return STALE;
  world.lease = undefined;
  return DONE;
}
