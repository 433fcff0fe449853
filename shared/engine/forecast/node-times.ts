import { groupBy } from "../../data/collections.ts";
import type { Plan } from "../../model/plan.ts";
import { isControlPlanePart, isPreparatoryPart, type Part } from "../../model/recipe.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import { MINUTE } from "../../time/clock.ts";

// How long a node takes: as the user says, as nodes have taken, or else by default.

export const DEFAULT_NODE_MS = 10 * MINUTE;
/** A node that waited a day for a person says little about the next one. */
const MAX_TIMES_MEDIAN = 5;

export interface NodeTime {
  ms: number;
  /** For this long after its start, a window that closes sends it back to wait. */
  revocableMs: number;
}

/** What the time of a task depends on. */
interface TaskKind {
  plan: string;
  part?: Part;
  server: boolean;
}

export interface Sample extends TaskKind, NodeTime {
  /** It is of the rollout that is forecast, and so outranks older ones. */
  current: boolean;
}

function lastRunOf({ timeline = [] }: NodeTask): NonNullable<NodeTask["timeline"]> {
  return timeline.slice(timeline.findLastIndex(([phase]) => phase === "Pending" || phase === "Failed") + 1);
}

export function runStartOf(task: NodeTask): number | undefined {
  return lastRunOf(task)[0]?.[1];
}

/** Nothing for a task that was found done, or was only verified. */
export function sampleOf(task: NodeTask, rolloutId: string): Sample[] {
  const run = lastRunOf(task);
  const [[firstPhase, start] = [], [lastPhase, end] = []] = [run[0], run.at(-1)];
  if (lastPhase !== "Succeeded" || start === undefined || end === undefined) return [];
  if (firstPhase === "Verifying" || firstPhase === "Succeeded") return [];
  const { plan, part, server } = task;
  const irrevocableAt = isPreparatoryPart(part) ? end : (run.find(([phase]) => phase === "Upgrading")?.[1] ?? start);
  const current = task.rolloutId === rolloutId;
  return [{ plan, part, server, ms: end - start, revocableMs: irrevocableAt - start, current }];
}

/** From the most alike to the least. A recipe's Plans begin with their distribution, and differ by version. */
function likenesses({ plan, part, server }: TaskKind): string[] {
  if (!part) return [`Plan ${plan} ${server}`, `Plan ${plan}`];
  return [`${plan.split("-")[0]} ${part} ${server}`, `${part} ${server}`, ...(isPreparatoryPart(part) ? [part] : [])];
}

function cappedMean(values: number[]): number {
  const median = values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)] ?? 0;
  const capped = values.map((value) => Math.min(value, MAX_TIMES_MEDIAN * median));
  return Math.round(capped.reduce((total, value) => total + value, 0) / values.length);
}

function preferCurrent(samples: Sample[]): Sample[] {
  return samples.some(({ current }) => current) ? samples.filter(({ current }) => current) : samples;
}

function averageOf(samples: Sample[]): NodeTime {
  const used = preferCurrent(samples);
  return { ms: cappedMean(used.map(({ ms }) => ms)), revocableMs: cappedMean(used.map((each) => each.revocableMs)) };
}

/** A node's whole time goes to the Plans that change it. A kubeadm server has two: its control plane, and its kubelet. */
function shareOf({ part, server }: TaskKind): number {
  if (isPreparatoryPart(part)) return 0;
  return isControlPlanePart(part) || (part === "kubelet" && server) ? 1 / 2 : 1;
}

/** The time of a whole node, over all kinds, and the samples that it rests on. */
export function measuredWhole(samples: Sample[]): { ms: number; samples: Sample[] } | undefined {
  const used = preferCurrent(samples.filter((sample) => shareOf(sample) > 0));
  return used.length > 0 ? { ms: cappedMean(used.map((each) => each.ms / shareOf(each))), samples: used } : undefined;
}

export type NodeTimes = (wave: { plan?: Plan; server: boolean }) => NodeTime;

/** `givenMs` is one node's whole upgrade, and overrules what was measured. */
export function nodeTimesOf(samples: Sample[], givenMs: number | undefined): NodeTimes {
  const counted = givenMs === undefined ? samples : [];
  const listed = counted.flatMap((sample) => likenesses(sample).map((likeness) => ({ likeness, sample })));
  const groups = [...groupBy(listed, ({ likeness }) => likeness)];
  const measured = new Map(groups.map(([likeness, alike]) => [likeness, averageOf(alike.map(({ sample }) => sample))]));
  const wholeMs = givenMs ?? measuredWhole(samples)?.ms ?? DEFAULT_NODE_MS;
  const known = new Map<object, NodeTime>();
  function add(wave: Parameters<NodeTimes>[0]): NodeTime {
    const kind = { plan: wave.plan?.metadata.name ?? "", part: wave.plan?.recipe?.part, server: wave.server };
    const nearest = likenesses(kind).find((likeness) => measured.has(likeness));
    const time = measured.get(nearest ?? "") ?? { ms: shareOf(kind) * wholeMs, revocableMs: 0 };
    known.set(wave, time);
    return time;
  }
  return (wave) => known.get(wave) ?? add(wave);
}
