import type { HandlerContext } from "../handler-context.ts";
import type { BorrowedClient } from "../kube/client-pool.ts";
import { type CheckResult, type CheckSettings, checkKindOf } from "../model/check.ts";
import type { ClusterRecord } from "../model/records/cluster-record.ts";
import type { Check, Upgrade } from "../model/upgrade.ts";
import type { SecretSource } from "../state/stored-secrets.ts";
import { httpCheck } from "./http.ts";
import { prometheusCheck } from "./prometheus.ts";
import { resourceCheck } from "./resource.ts";

export interface CheckContext extends HandlerContext, SecretSource {
  clusterName: string;
  client: BorrowedClient;
  /** The name of the Secret with the check's login. */
  secret: string | undefined;
}

export interface CheckKind<Settings> {
  /**
   * Evaluates it once. A check that cannot be made, as when a read is forbidden, is `unknown` and never a pass.
   * Only a cluster that does not answer at all may throw its `ClusterError`.
   */
  evaluate(context: CheckContext, settings: Settings): Promise<CheckResult>;
  /** For what the schema cannot test. `problem` follows the field's name in a sentence. */
  validate?(settings: Settings): Promise<{ field: string; problem: string } | undefined>;
}

/**
 * The kinds of check. To add one, add its settings to the schema in shared/model/check.ts, write one file here that
 * exports a CheckKind, and add its line below, which the type checker asks for. Nothing else depends on the kind.
 */
const CHECKS: { [Kind in keyof CheckSettings]: CheckKind<CheckSettings[Kind]> } = {
  prometheus: prometheusCheck,
  http: httpCheck,
  resource: resourceCheck,
};

type AnyKind = CheckKind<CheckSettings[keyof CheckSettings]>;

export function evaluateCheck(
  context: HandlerContext & SecretSource,
  check: Check,
  cluster: ClusterRecord,
  client: BorrowedClient,
): Promise<CheckResult> {
  const { kind, settings } = checkKindOf(check);
  const entry: AnyKind = CHECKS[kind];
  return entry.evaluate({ ...context, clusterName: cluster.name, client, secret: check.secret }, settings);
}

export interface CheckProblem {
  check: string;
  field: string;
  /** Of the field, within the Upgrade. */
  path: (string | number)[];
  problem: string;
}

/** Finds the checks of an Upgrade that pass the schema, and yet could never be evaluated. */
export async function validateChecks({ spec }: Upgrade): Promise<CheckProblem[]> {
  const problems: CheckProblem[] = [];
  for (const [index, check] of (spec.checks ?? []).entries()) {
    const { kind, settings } = checkKindOf(check);
    const entry: AnyKind = CHECKS[kind];
    const found = await entry.validate?.(settings);
    if (found) problems.push({ ...found, check: check.name, path: ["spec", "checks", index, kind, found.field] });
  }
  return problems;
}
