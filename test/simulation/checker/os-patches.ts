import type { Change, Rule } from "./change.ts";
import { isOsPlan } from "./notation.ts";
import { ADMISSION_MS } from "./tolerances.ts";

// What is particular to an Upgrade's `os`. Its `prepare` installs the updates, and its `upgrade` only reboots.

const REBOOT_DUE = 75;

/** Whether the node must reboot, under each version that the Upgrade may have. */
function mustReboot({ commands, sent, nodeRun }: Change): boolean[] {
  return commands.upgrades.presentSince(sent.upgrade, (nodeRun?.since ?? 0) - ADMISSION_MS).map(({ os }) => {
    const { reboot = "ifRequired" } = os ?? {};
    return reboot === "always" || (reboot === "ifRequired" && nodeRun?.prepareExit === REBOOT_DUE);
  });
}

export const rebootsOnlyWhenDue: Rule = (change) => {
  const { cordons, createsUpgradeJob, nodeRun, label } = change;
  if (!(cordons || createsUpgradeJob) || !isOsPlan(nodeRun?.plan ?? "")) return undefined;
  const due = mustReboot(change);
  return due.length === 0 || due.includes(true) ? undefined : `${label} was taken down with no reboot due.`;
};

export function whatIsUnpatched(change: Change): string | undefined {
  const { nodeRun, node } = change;
  if (!nodeRun) return undefined;
  const due = mustReboot(change);
  if (due.length > 0 && !due.includes(false)) return node.bootId === nodeRun.bootId ? "it had not rebooted" : undefined;
  const installed = nodeRun.prepareExit === 0 || nodeRun.prepareExit === REBOOT_DUE;
  return installed || node.bootId !== nodeRun.bootId ? undefined : "no updates had been installed";
}
