// What `status` can say only after reading all of a rollout's clusters. For a small rollout that is done on request.
// For a large one `analyse-rollout` stores it, so that `status` reads one record.

import { isAnalysedOnRequest, observedIn, whatHolds } from "../engine/rollout/analysis.ts";
import { type Assessment, assess, type RolloutContext } from "../engine/rollout/assess.ts";
import type { Analysis, Findings, Opening } from "../model/records/analysis.ts";
import { compareClusters } from "./compared-clusters.ts";
import { findExpectedEnd } from "./expected-end.ts";
import { keys } from "./keys.ts";
import { findOpenings } from "./openings.ts";
import { ANALYSIS } from "./record-types.ts";
import type { State } from "./transaction.ts";

async function find(state: State, context: RolloutContext, assessment: Assessment): Promise<Findings> {
  const compared = await compareClusters(state.table, context, assessment.stages);
  return { ...compared, ...(await findExpectedEnd(state, context, assessment)) };
}

export async function analyse(state: State, context: RolloutContext): Promise<Analysis> {
  const { now: at, rollout } = context;
  const findings = await find(state, context, assess(context));
  const openings = await findOpenings(state, context);
  return { upgrade: rollout.upgrade, rollout: rollout.number, at, observed: observedIn(context), findings, openings };
}

async function readAnalysis({ table }: State, context: RolloutContext): Promise<Analysis | undefined> {
  return whatHolds(context, await table.get(ANALYSIS, keys.analysis(context.rollout.upgrade)));
}

/** `at` is given if they were stored. */
export async function loadFindings(
  state: State,
  context: RolloutContext,
  assessment: Assessment,
): Promise<Findings & { at?: number }> {
  if (isAnalysedOnRequest(context)) return find(state, context, assessment);
  const stored = await readAnalysis(state, context);
  return { warnings: [], ...stored?.findings, at: stored?.at };
}

export async function loadOpenings(state: State, context: RolloutContext): Promise<Opening[]> {
  if (isAnalysedOnRequest(context)) return findOpenings(state, context);
  return (await readAnalysis(state, context))?.openings ?? [];
}
