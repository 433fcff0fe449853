import { planLabel } from "../../model/labels.ts";
import { doneMarkOf, isUnfinished } from "../../model/marks.ts";
import type { NodeView } from "../../model/observations.ts";
import type { Condition } from "../../model/reasons.ts";
import { recipePlanName } from "../../model/recipe.ts";
import { standing } from "../../model/version.ts";
import { apiServerVersion, componentVersion } from "../control-plane.ts";
import type { Need } from "../need.ts";
import type { PlanGoal } from "../planning/goals.ts";
import { runsApiServer } from "../roles.ts";
import { misfitOf } from "./kubelets.ts";
import { goalAt, type Site, UNSELECTED, willingFirst } from "./site.ts";
import type { Stop } from "./stops.ts";

function apiStanding(site: Site, node: NodeView, { version }: Stop): ReturnType<typeof standing> {
  return standing(apiServerVersion(node, site.components), version);
}

/** kubeadm replaces the API server first, so the other two tell of an upgrade that was cut short. */
function lags(site: Site, node: NodeView, stop: Stop): boolean {
  const api = apiStanding(site, node, stop);
  const others = (["kube-controller-manager", "kube-scheduler"] as const).flatMap(
    (name) => componentVersion(site.components, node.name, name) ?? [],
  );
  return api === "older" || (api === "same" && others.some((version) => standing(version, stop.version) === "older"));
}

/** The one node that runs `apply`, or has. None, if somebody else has run it. */
function applierOf(site: Site, stop: Stop): NodeView | undefined {
  const plan = recipePlanName("kubeadm", stop.version, "apply");
  const servers = site.nodes.filter(runsApiServer);
  const candidates = willingFirst(site.fitting.filter(runsApiServer), plan);
  const begunOn = (node: NodeView): boolean =>
    isUnfinished(node, plan) || site.existing.some((task) => task.node === node.name && task.plan === plan && task.run);
  const recorded = servers.find((node) => doneMarkOf(node, plan)?.version === stop.version) ?? candidates.find(begunOn);
  if (recorded) return recorded;
  // `apply` writes the configuration last.
  const ahead = servers.filter((node) => apiStanding(site, node, stop) !== "older");
  const applied = standing(site.config?.version ?? "", stop.version);
  if (applied !== "older" && ahead.length > 0) return undefined;
  if (!stop.needed || servers.some((node) => apiStanding(site, node, stop) === "newer")) return undefined;
  // Servers that are there, kubelets and all, are not disturbed for the sake of the configuration alone.
  if (!servers.some((node) => lagsOrTrails(site, node, stop))) return undefined;
  return candidates.find((node) => ahead.includes(node)) ?? candidates[0];
}

function lagsOrTrails(site: Site, node: NodeView, stop: Stop): boolean {
  return lags(site, node, stop) || standing(node.kubeletVersion, stop.version) === "older";
}

function unlessMislabelled(site: Site, node: NodeView, stop: Stop, goal: PlanGoal, need: Need): Need {
  const shown = componentVersion(site.components, node.name, "kube-apiserver");
  if (need.kind !== "done" || standing(shown ?? "", stop.version) !== "older") return need;
  const label = planLabel(goal.plan.metadata.name);
  const message = `Node ${node.name} is labelled as finished, yet its API server runs ${shown} and not ${stop.version}. To upgrade it again: kubectl label node ${node.name} ${label}-`;
  return { kind: "skip", why: { reason: "LabelledAsDone", message } };
}

/** `apply` on one control-plane node, and then `upgrade node` on the others. */
export function controlPlaneGoals(site: Site, stop: Stop): PlanGoal[] {
  // At such a stop `apply` would take the configuration back, and `upgrade node` would install the newer version.
  const passed = standing(site.config?.version ?? "", stop.version) === "newer";
  const applier = passed ? undefined : applierOf(site, stop);
  const apply: PlanGoal = goalAt(site, stop, { part: "apply", role: "apply" }, (node, need) =>
    node === applier && apiStanding(site, node, stop) !== "newer" && (need.kind !== "done" || lags(site, node, stop))
      ? unlessMislabelled(site, node, stop, apply, need)
      : UNSELECTED,
  );
  const others: PlanGoal = goalAt(site, stop, { part: "control-plane", role: "control-plane" }, (node, need) => {
    if (passed || node === applier || !runsApiServer(node) || misfitOf(node, "kubeadm")) return UNSELECTED;
    const unfinished = isUnfinished(node, others.plan.metadata.name) && apiStanding(site, node, stop) !== "newer";
    const open = unfinished || (stop.needed && lags(site, node, stop));
    return open ? unlessMislabelled(site, node, stop, others, need) : UNSELECTED;
  });
  return [apply, others];
}

/** `apply` is not run beside a newer API server, so unless it has taken effect the others have nothing to follow. */
function aheadOfApply(site: Site, stop: Stop, lagging: NodeView): Condition | undefined {
  const serverThatIs = (wanted: ReturnType<typeof standing>): NodeView | undefined =>
    site.nodes.find((node) => runsApiServer(node) && apiStanding(site, node, stop) === wanted);
  const ahead = serverThatIs("newer");
  if (!ahead || (standing(site.config?.version ?? "", stop.version) === "same" && serverThatIs("same")))
    return undefined;
  const version = apiServerVersion(ahead, site.components);
  return {
    reason: "VersionSkew",
    message: `The API server of ${ahead.name} already runs ${version}, so kubeadm cannot take server ${lagging.name} to ${stop.version}. Upgrade to ${version} or later.`,
  };
}

/** `upgrade node` installs the version that was applied, whatever the target is. */
export function pastTheTarget(site: Site, stop: Stop): Condition | undefined {
  const applied = site.config?.version ?? "";
  const lagging = site.fitting.find((node) => runsApiServer(node) && apiStanding(site, node, stop) === "older");
  if (!lagging) return undefined;
  if (standing(applied, stop.version) !== "newer") return aheadOfApply(site, stop, lagging);
  return {
    reason: "VersionSkew",
    message: `kubeadm has applied ${applied} to this cluster, so server ${lagging.name} can only follow to that version, and not to ${stop.version}. Upgrade to ${applied} or later.`,
  };
}
