import { isUpgradeImage } from "../../model/image.ts";
import { type Labels, planLabel } from "../../model/labels.ts";
import type { Plan, PlanContainer } from "../../model/plan.ts";
import { tagForm } from "../../model/version.ts";

// What a Plan implies beyond its Job: what its `prepare` means, the labels that it leaves, and the Secrets that it needs.

export type Prepare =
  | { kind: "none" }
  | { kind: "job" }
  /** It waits for another Plan, in the same Upgrade (`after`) or not (`outside`). Its container is not run. */
  | { kind: "after"; plan: string }
  | { kind: "outside"; plan: string };

export interface SecretUse {
  name: string;
  optional: boolean;
  /** Its content is part of the Plan's hash. */
  hashed: boolean;
}

/** A `prepare` that polls another Plan would never end, since no Plan is in the cluster. fleetroll does the waiting. */
export function classifyPrepare(plan: Plan, plansOfUpgrade: string[]): Prepare {
  const { prepare } = plan.spec;
  if (!prepare) return { kind: "none" };
  const others = plansOfUpgrade.filter((name) => name !== plan.metadata.name);
  const awaited = isUpgradeImage(prepare.image) ? wordAfterPrepare(splitWords(prepare)) : undefined;
  if (awaited === plan.metadata.name) return { kind: "none" };
  if (awaited !== undefined) return { kind: others.includes(awaited) ? "after" : "outside", plan: awaited };
  const named = plansNamedBy(prepare).find((name) => name !== undefined && others.includes(name));
  return named === undefined ? { kind: "job" } : { kind: "after", plan: named };
}

function splitWords({ command = [], args = [] }: PlanContainer): string[] {
  return [...command, ...args].flatMap((text) => text.match(/[^\s"';&|]+/g) ?? []);
}

function wordAfterPrepare(words: string[]): string | undefined {
  return words.find((_word, index) => words[index - 1] === "prepare");
}

/** Only words in the position of a Plan's name, so that a backup step with `--role server` is not mistaken for a wait. */
function plansNamedBy(container: PlanContainer): (string | undefined)[] {
  const { image, command = [], args = [] } = container;
  const line = splitWords(container).join(" ");
  const polled = `${image} ${line}`.includes("kubectl")
    ? [...line.matchAll(/(?:^| )plans?(?:\.upgrade\.cattle\.io)?[ /]([a-z0-9.-]+)/g)].map((match) => match[1])
    : [];
  const operands = args.filter((_arg, index) => !/^-(?!.*plan)/.test(args[index - 1] ?? ""));
  return [wordAfterPrepare([...command, ...args]), ...operands, ...polled];
}

export function finishLabels(plan: Plan, version: string, hash: string): Labels {
  const expanded = Object.entries(plan.spec.postCompleteLabels ?? {}).map(([key, template]) => {
    const value = template.replaceAll("$(LATEST_VERSION)", tagForm(version)).replaceAll("$(LATEST_HASH)", hash);
    // A long version could exceed a label's 63 characters, and the node could then never be labelled as finished.
    return [key, value.slice(0, 63).replace(/[-_.]+$/, "")] as const;
  });
  return { ...Object.fromEntries(expanded), [planLabel(plan.metadata.name)]: hash };
}

/** Each Secret that the Plan's pods read, once. It is optional only if every use of it is. */
export function secretsUsedBy(plan: Plan): SecretUse[] {
  const { secrets = [], imagePullSecrets = [], prepare, upgrade } = plan.spec;
  const containers = prepare && classifyPrepare(plan, []).kind === "job" ? [prepare, upgrade] : [upgrade];
  const references = containers.flatMap(({ envFrom = [], envs = [] }) => [
    ...envFrom.flatMap(({ secretRef }) => secretRef ?? []),
    ...envs.flatMap(({ valueFrom }) => valueFrom?.secretKeyRef ?? []),
  ]);
  const uses: SecretUse[] = [
    ...secrets.map(({ name, ignoreUpdates = false }) => ({ name, optional: ignoreUpdates, hashed: !ignoreUpdates })),
    ...references.map(({ name, optional = false }) => ({ name, optional, hashed: false })),
    ...imagePullSecrets.map(({ name }) => ({ name, optional: true, hashed: false })),
  ];
  return [...new Set(uses.map(({ name }) => name))].map((name) => {
    const own = uses.filter((use) => use.name === name);
    return { name, optional: own.every((use) => use.optional), hashed: own.some((use) => use.hashed) };
  });
}

/** Warnings about a `prepare` that is valid but rarely intended. `plans` names the Upgrade's Plans. */
export function adviceOn(plan: Plan, plans: string[]): string[] {
  const prepare = classifyPrepare(plan, plans);
  if (prepare.kind === "after" && !isUpgradeImage(plan.spec.prepare?.image ?? "")) {
    return [
      `The prepare of Plan ${plan.metadata.name} names the Plan ${prepare.plan}, so it is taken to wait for that Plan, and its container is not run.`,
    ];
  }
  if (prepare.kind !== "outside") return [];
  return [
    `Plan ${plan.metadata.name} waits for the Plan ${prepare.plan}, which is not part of this Upgrade. Workers still wait for servers that are a minor behind their target.`,
  ];
}
