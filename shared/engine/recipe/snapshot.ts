import { ETCD_LABEL } from "../../model/labels.ts";
import { doneMarkOf, isUnfinished } from "../../model/marks.ts";
import type { NodeView } from "../../model/observations.ts";
import type { Condition } from "../../model/reasons.ts";
import { recipePlanName } from "../../model/recipe.ts";
import type { PlanGoal } from "../planning/goals.ts";
import { isServer, runsApiServer } from "../roles.ts";
import { goalAt, type Site, UNSELECTED, willingFirst } from "./site.ts";
import type { Stop } from "./stops.ts";

export interface Snapshotting {
  goal?: PlanGoal;
  warning?: string;
  /** Why no server may start. */
  obstacle?: Condition;
}

/** The servers that hold the datastore. None, if it is external. */
function holdersOf({ nodes, config, components }: Site): NodeView[] {
  const servers = nodes.filter(isServer);
  if (config) {
    const stacked = servers.filter((node) =>
      components.some((each) => each.name === "etcd" && each.node === node.name),
    );
    return config.externalEtcd ? [] : stacked.length > 0 ? stacked : servers.filter(runsApiServer);
  }
  const members = servers.filter(({ labels }) => ETCD_LABEL in labels);
  // Several servers cannot share a SQLite file.
  const sqlite = servers.length === 1 && !servers.some(({ externalDatastore }) => externalDatastore);
  return members.length > 0 ? members : sqlite ? servers : [];
}

/** A snapshot on one server, before the first of `serverGoals` changes any. */
export function snapshotAt(site: Site, stop: Stop, serverGoals: PlanGoal[]): Snapshotting {
  if (site.upgrade.resource.spec.kubernetes?.snapshot === false) return {};
  const servers = site.nodes.filter(isServer);
  const open = site.fitting.some((node) => serverGoals.some((goal) => goal.needOf(node).kind === "upgrade"));
  const holders = holdersOf(site);
  if (holders.length === 0) {
    const warning = "The cluster's datastore is external, so fleetroll takes no snapshot of it. Back it up yourself.";
    const changed = site.existing.some(({ server, ran, rolloutId }) => server && ran && rolloutId === site.rollout.id);
    return open || changed ? { warning } : {};
  }

  const plan = recipePlanName(site.distribution, stop.version, "snapshot", stop.forEtcd);
  const taken = servers.find((node) => {
    const mark = doneMarkOf(node, plan);
    return mark?.part === "snapshot" && mark.version === stop.version;
  });
  const begun = servers.some((node) =>
    serverGoals.some(({ plan: { metadata }, version }) => {
      const active = site.existing.some((task) => task.node === node.name && task.plan === metadata.name && task.run);
      return active || isUnfinished(node, metadata.name) || doneMarkOf(node, metadata.name)?.version === version;
    }),
  );
  const able = willingFirst(holders, plan).filter((node) => site.fitting.includes(node));
  const taker = able.find((node) => isUnfinished(node, plan)) ?? able.find((node) => node === taken) ?? able[0];
  // Until a server has begun, one that has grown old is taken again.
  const wanted = open && !(taken && begun);
  const goal = goalAt(site, stop, { part: "snapshot", role: "snapshot" }, (node, need) =>
    wanted && node === taker ? need : UNSELECTED,
  );
  if (!wanted || (taker && goal.needOf(taker).kind !== "skip")) return { goal };
  const message = `No snapshot can be taken, since ${taker ? `server ${taker.name} is excluded from it` : "every server that holds the datastore is skipped"}. Undo that, or back it up yourself and set kubernetes.snapshot: false.`;
  return { goal, obstacle: { reason: "NoSnapshot", message } };
}
