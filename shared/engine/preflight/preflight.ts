import { DISTRIBUTIONS } from "../../distributions/table.ts";
import { IGNORABLE } from "../../model/reasons.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import { ignoredFreeze } from "../cluster/gate.ts";
import { type ClusterReader, unlessForbidden } from "../cluster-reader.ts";
import type { PlannedAction } from "../context.ts";
import { RENEW_ACCOUNT } from "../missing-permissions.ts";
import type { Transaction } from "../planning/skew.ts";
import { isServer } from "../roles.ts";
import { admission } from "./admission.ts";
import { buildDates } from "./build-dates.ts";
import { nodeConditions } from "./conditions.ts";
import { drainFindings } from "./drains.ts";
import { etcdStop } from "./etcd-stop.ts";
import { type Ahead, type Finding, firstOfEach, type Prospect } from "./finding.ts";
import { hardStops } from "./hard-stops.ts";
import { kubeletsEntering } from "./moves.ts";
import { missingPermissions } from "./permissions.ts";
import { failingReadiness } from "./readiness.ts";
import { removedApis } from "./removed-apis.ts";
import { downServers, laggingServers } from "./servers.ts";

export interface Findings {
  /** The gravest first. */
  blockers: Finding[];
  /** Blockers that the Upgrade's `ignore` names. */
  ignored: Finding[];
  warnings: Finding[];
  toMake: PlannedAction[];
}

/** A worker that is down is passed over, so what stands in its way holds up nobody. */
export function aheadOf(tasks: NodeTask[], batches: Transaction[]): Ahead[] {
  const waiting = tasks.filter(({ phase, run, blocked }) => phase === "Pending" && !run && !blocked);
  const byId = new Map(waiting.map((task) => [`${task.node} ${task.plan}`, task]));
  const order = new Map(waiting.map((task, index) => [task, index]));
  return batches
    .flatMap(({ goal: { plan, revision }, nodes }) =>
      nodes.flatMap((node): Ahead[] => {
        const task = byId.get(`${node.name} ${plan.metadata.name}`);
        return task ? [{ task, node, revision }] : [];
      }),
    )
    .sort((a, b) => (order.get(a.task) ?? 0) - (order.get(b.task) ?? 0));
}

export function isIgnored({ upgrade }: Pick<Prospect, "upgrade">, reason: string | undefined): boolean {
  return IGNORABLE.some((code) => code === reason && upgrade.resource.spec.ignore?.includes(code));
}

async function all(checks: Promise<Finding[]>[]): Promise<Finding[]> {
  const guarded = checks.map((check) => unlessForbidden(check, (why): Finding[] => [{ ...why, effect: "blocks" }]));
  return (await Promise.all(guarded)).flat();
}

/** Nothing but the preflight asks these, so they stop no cluster that has begun. */
async function ofTheCluster(reader: ClusterReader, prospect: Prospect): Promise<Finding[]> {
  const found = [
    ...(await all([
      failingReadiness(reader),
      etcdStop(reader, prospect),
      removedApis(reader, prospect),
      ...DISTRIBUTIONS.flatMap(
        ({ name, preflight }) =>
          preflight?.({
            reader,
            spec: prospect.upgrade.resource.spec,
            steps: prospect.ahead.flatMap(
              ({
                node,
                revision: {
                  plan: { recipe },
                },
              }) => (recipe?.distribution === name ? { node, part: recipe.part } : []),
            ),
            serversEntering: (minor) => kubeletsEntering(prospect.ahead, minor).filter(isServer),
          }) ?? [],
      ),
    ])),
    ...buildDates(prospect),
    ...hardStops(prospect),
    ...nodeConditions(prospect),
  ];
  return prospect.clusterRollout.begun ? found.map((finding) => ({ ...finding, effect: "warns" })) : found;
}

function warningsAmong(found: Finding[]): Finding[] {
  const lacks = found.filter(({ unchecked }) => unchecked).map(({ message }) => message);
  const others = found.filter(({ effect, unchecked }) => effect === "warns" && !unchecked);
  if (lacks.length === 0) return others;
  return [...others, { effect: "warns", reason: "Forbidden", message: [...lacks, RENEW_ACCOUNT].join(" ") }];
}

/** All that can be told, by reading alone, to stand in the way of the work ahead. */
export async function preflight(reader: ClusterReader, prospect: Prospect): Promise<Findings> {
  if (prospect.ahead.length === 0) return { blockers: [], ignored: [], warnings: [], toMake: [] };
  const { findings: refusals, toMake } = await admission(reader, prospect);
  const [first = [], drains = []] = await Promise.all([
    all([
      downServers(reader, prospect),
      laggingServers(reader, prospect),
      ofTheCluster(reader, prospect),
      missingPermissions(reader, prospect, toMake),
    ]),
    all([drainFindings(reader, prospect)]),
  ]);
  const found = firstOfEach([...first, ...refusals, ...drains], ({ message }) => message);
  const stopping = found.filter(({ effect }) => effect !== "warns");
  const freeze = ignoredFreeze(prospect);
  const overridden: Finding[] = freeze ? [{ ...freeze, effect: "blocks" }] : [];
  return {
    blockers: stopping.filter(({ reason }) => !isIgnored(prospect, reason)),
    ignored: [...overridden, ...stopping.filter(({ reason }) => isIgnored(prospect, reason))],
    warnings: warningsAmong(found),
    toMake,
  };
}
