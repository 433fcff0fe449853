import { type Lack, lackOfAdmission, lackOfSecrets } from "../cluster/provision.ts";
import { begun, jobsToTry } from "../cluster/start-nodes.ts";
import { type ClusterReader, unlessForbidden } from "../cluster-reader.ts";
import type { Intent } from "../context.ts";
import { type Ahead, type Finding, firstOfEach, type Prospect } from "./finding.ts";

export interface Admission {
  findings: Finding[];
  /** What fleetroll will make before the Jobs, and is therefore no finding. */
  toMake: Intent[];
}

async function tryPlan(reader: ClusterReader, prospect: Prospect, { task, node, revision }: Ahead): Promise<Admission> {
  const { plan } = revision;
  // A refusal quotes the pod's name, which must not change with each look.
  const run = begun({ ...prospect, now: 0 }, plan, { kind: "clear", task, node, onlyVerify: false });
  const jobs = jobsToTry(prospect, plan, run, node);
  const asked: Promise<(Lack | undefined)[]> = Promise.all([
    lackOfSecrets(reader, revision, task.version, task.hash),
    lackOfAdmission(reader, plan, node.name, jobs),
  ]);
  const lacks = await unlessForbidden(asked, (why): Lack[] => [{ kind: "blocked", why }]);
  return {
    findings: lacks.flatMap((lack): Finding[] =>
      lack && "why" in lack
        ? [{ ...lack.why, effect: lack.kind === "rejected" ? "fails" : "blocks", node: node.name, task }]
        : [],
    ),
    toMake: lacks.flatMap((lack) => (lack?.kind === "make" ? lack.intents : [])),
  };
}

/** A Plan's first node stands for all, and a recipe's first Plan of each part: admission sees the same pod. */
export async function admission(reader: ClusterReader, prospect: Prospect): Promise<Admission> {
  const firsts = firstOfEach(prospect.ahead, ({ task }) => task.part ?? task.plan);
  const tried = await Promise.all(firsts.map((first) => tryPlan(reader, prospect, first)));
  return { findings: tried.flatMap(({ findings }) => findings), toMake: tried.flatMap(({ toMake }) => toMake) };
}
