import { DISTRIBUTIONS } from "../../distributions/table.ts";
import type { NodeView } from "../../model/observations.ts";
import { IGNORABLE } from "../../model/reasons.ts";
import { ignoredFreeze } from "../cluster/calendar-gate.ts";
import { unlessForbidden } from "../cluster-reader.ts";
import type { ClusterContext, PlannedAction } from "../context.ts";
import { RENEW_ACCOUNT } from "../missing-permissions.ts";
import { isServer } from "../roles.ts";
import { type Finding, kubeletsEntering, type PreflightContext, uniqueBy } from "./context.ts";
import { checkDrains } from "./drains.ts";
import { checkNodeConditions, checkReadiness, checkServersUp, checkServerVersions } from "./health.ts";
import { checkHookJobs } from "./hooks.ts";
import { checkPermissions, type DryRun, runDryRuns } from "./permissions.ts";
import { checkBuildDates, checkEtcdUpgrade } from "./releases.ts";
import { checkCgroups, checkMinorIsKnown, checkRemovedApis, checkRemovedFlags, checkRuntimes } from "./versions.ts";

interface Check {
  run(context: PreflightContext, dryRun: DryRun): Finding[] | Promise<Finding[]>;
  /** Nothing checks this again before each node, so once a node has started it only warns. */
  onlyAtStart?: true;
  /** The others are about a newer version, or about a state of health that the release may have caused. */
  inRollback?: true;
}

/** Every check. They run at once, and a rollout reports the first blocker in this order. */
const CHECKS: Check[] = [
  { run: checkServersUp },
  { run: checkServerVersions },
  { run: checkReadiness, onlyAtStart: true },
  { run: checkEtcdUpgrade, onlyAtStart: true },
  { run: checkRemovedApis, onlyAtStart: true },
  { run: runDistributionChecks, onlyAtStart: true },
  { run: checkBuildDates, onlyAtStart: true },
  { run: checkMinorIsKnown, onlyAtStart: true },
  { run: checkRemovedFlags, onlyAtStart: true },
  { run: checkRuntimes, onlyAtStart: true },
  { run: checkCgroups, onlyAtStart: true },
  { run: checkNodeConditions, onlyAtStart: true },
  { run: checkPermissions, inRollback: true },
  { run: (_context, dryRun) => dryRun.findings, inRollback: true },
  { run: checkHookJobs },
  { run: checkDrains, inRollback: true },
];

export interface PreflightResult {
  /** In the order of `CHECKS`. */
  blockers: Finding[];
  /** Blockers that the Upgrade's `ignore` names. */
  ignored: Finding[];
  warnings: Finding[];
  toCreate: PlannedAction[];
}

export function isIgnored({ upgrade }: ClusterContext, reason: string | undefined): boolean {
  return IGNORABLE.some((code) => code === reason && upgrade.resource.spec.ignore?.includes(code));
}

/** Finds what would block the upcoming tasks. It only reads the cluster. */
export async function runPreflight(context: PreflightContext): Promise<PreflightResult> {
  if (context.upcoming.length === 0) return { blockers: [], ignored: [], warnings: [], toCreate: [] };
  const dryRun = await runDryRuns(context);
  const checks = CHECKS.filter(({ inRollback }) => inRollback || !context.rollout.rollback);
  const results = await Promise.all(checks.map((check) => runCheck(check, context, dryRun)));
  const findings = uniqueBy(results.flat(), ({ message }) => message);
  const blockers = findings.filter(({ effect }) => effect !== "warns");
  const freeze = ignoredFreeze(context);
  return {
    blockers: blockers.filter(({ reason }) => !isIgnored(context, reason)),
    ignored: [
      ...(freeze ? [{ ...freeze, effect: "blocks" } as const] : []),
      ...blockers.filter(({ reason }) => isIgnored(context, reason)),
    ],
    warnings: joinUnchecked(findings.filter(({ effect }) => effect === "warns")),
    toCreate: dryRun.toCreate,
  };
}

async function runCheck({ run, onlyAtStart }: Check, context: PreflightContext, dryRun: DryRun): Promise<Finding[]> {
  const running = Promise.resolve(run(context, dryRun));
  const findings = await unlessForbidden(running, (forbidden): Finding[] => [{ ...forbidden, effect: "blocks" }]);
  return onlyAtStart && context.clusterRollout.begun
    ? findings.map((each) => ({ ...each, effect: "warns" }))
    : findings;
}

async function runDistributionChecks(context: PreflightContext): Promise<Finding[]> {
  const { reader, upgrade, upcoming } = context;
  const serversEntering = (minor: number): NodeView[] => kubeletsEntering(context, minor).filter(isServer);
  const findings = DISTRIBUTIONS.map((distribution) => {
    const steps = upcoming.flatMap(({ node, revision: { plan } }) =>
      plan.recipe?.distribution === distribution.name ? { node, part: plan.recipe.part } : [],
    );
    return distribution.preflight?.({ reader, spec: upgrade.resource.spec, steps, serversEntering }) ?? [];
  });
  return (await Promise.all(findings)).flat();
}

function joinUnchecked(warnings: Finding[]): Finding[] {
  const unchecked = warnings.filter((each) => each.unchecked).map(({ message }) => message);
  const others = warnings.filter((each) => !each.unchecked);
  if (unchecked.length === 0) return others;
  return [...others, { effect: "warns", reason: "Forbidden", message: [...unchecked, RENEW_ACCOUNT].join(" ") }];
}
