import type { CommonTrait, UncoveredKind } from "../../model/api/findings.ts";
import { count, listOf } from "../../text/wording.ts";

const TRAIT_WORDS: Record<CommonTrait["trait"], string> = {
  distribution: "the distribution",
  os: "the OS",
  kernel: "the kernel",
  architecture: "the architecture",
  runtime: "the runtime",
  minor: "the starting minor",
  label: "the label",
};

export function describeUncovered(kind: Omit<UncoveredKind, "message">): string {
  const { stage, trait, value, nodes, clusters, examples } = kind;
  const where = clusters > examples.length ? `${clusters} clusters, such as ${listOf(examples)}` : listOf(examples);
  return `No stage before ${stage} tries ${TRAIT_WORDS[trait]} ${value}. It is on ${count(nodes, "node")} in ${where}.`;
}

export function describeCommonTrait(common: Omit<CommonTrait, "message">): string {
  const { trait, value, failed, ofFailed, succeeded, waiting } = common;
  const all = failed === 2 ? "Both" : `All ${failed}`;
  const share = failed === ofFailed ? all : `${failed} of the ${ofFailed}`;
  const subject = ofFailed === 1 ? "The failed cluster has" : `${share} failed clusters have`;
  const others = succeeded === 1 ? "the upgraded cluster does not" : `none of the ${succeeded} upgraded clusters does`;
  const ahead =
    waiting === 0
      ? "No waiting cluster has it"
      : `${count(waiting, "waiting cluster")} ${waiting === 1 ? "has" : "have"} it too`;
  return `${subject} ${TRAIT_WORDS[trait]} ${value}, and ${others}. ${ahead}.`;
}
