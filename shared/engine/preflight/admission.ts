import { checkAdmission, checkSecrets, type UnmetPrerequisite } from "../cluster/prerequisites.ts";
import { dryRunJobs, startTask } from "../cluster/start-nodes.ts";
import { type ClusterReader, unlessForbidden } from "../cluster-reader.ts";
import type { PlannedAction } from "../context.ts";
import { type Ahead, type Finding, firstOfEach, type Prospect } from "./finding.ts";

export interface Admission {
  findings: Finding[];
  /** What fleetroll will make before the Jobs, and is therefore no finding. */
  toMake: PlannedAction[];
}

async function tryPlan(reader: ClusterReader, prospect: Prospect, { task, node, revision }: Ahead): Promise<Admission> {
  const { plan } = revision;
  // A refusal quotes the pod's name, which must not change with each look.
  const run = startTask({ ...prospect, now: 0 }, plan, { task, node, onlyVerify: false });
  const jobs = dryRunJobs(prospect, plan, run, node);
  const asked: Promise<(UnmetPrerequisite | undefined)[]> = Promise.all([
    checkSecrets(reader, revision, task.version, task.hash),
    checkAdmission(reader, plan, node.name, jobs),
  ]);
  const lacks = await unlessForbidden(asked, (why): UnmetPrerequisite[] => [{ kind: "blocked", why }]);
  return {
    findings: lacks.flatMap((lack): Finding[] =>
      lack && "why" in lack
        ? [{ ...lack.why, effect: lack.kind === "rejected" ? "fails" : "blocks", node: node.name, task }]
        : [],
    ),
    toMake: lacks.flatMap((lack) => (lack?.kind === "create" ? lack.actions : [])),
  };
}

/** A Plan's first node stands for all, and a recipe's first Plan of each part: admission sees the same pod. */
export async function admission(reader: ClusterReader, prospect: Prospect): Promise<Admission> {
  const firsts = firstOfEach(prospect.ahead, ({ task }) => task.part ?? task.plan);
  const tried = await Promise.all(firsts.map((first) => tryPlan(reader, prospect, first)));
  return { findings: tried.flatMap(({ findings }) => findings), toMake: tried.flatMap(({ toMake }) => toMake) };
}
