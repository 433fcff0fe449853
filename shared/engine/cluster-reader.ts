import type { CheckResult } from "../model/check-result.ts";
import { ClusterError } from "../model/errors.ts";
import type { Answer, Read, ReadKind } from "../model/observations.ts";
import type { Condition } from "../model/reasons.ts";
import type { Check } from "../model/upgrade.ts";

// A rule that needs to see a cluster is a generator: it yields its questions, and goes on once its handler has had
// them answered. So it stays pure, and still reads only what its own path through the decision needs.

export interface ClusterReader {
  read<K extends ReadKind>(read: Read<K>): Promise<Answer<K>>;
  check(check: Check): Promise<CheckResult>;
}

/** Resolves once the answer, or the error, is with the rule that asked. */
type Question = (reader: ClusterReader) => Promise<void>;
export type Observing<T> = Generator<Question[], T, void>;

function* ask<T>(put: (reader: ClusterReader) => Promise<T>): Observing<T> {
  const replies: ({ answer: T } | { error: unknown })[] = [];
  yield [
    (reader) =>
      put(reader).then(
        (answer) => void replies.push({ answer }),
        (error: unknown) => void replies.push({ error }),
      ),
  ];
  const [reply] = replies;
  if (!reply) throw new Error("A rule was resumed before its question was answered");
  if ("error" in reply) throw reply.error;
  return reply.answer;
}

export function look<K extends ReadKind>(read: Read<K> & { kind: K }): Observing<Answer<K>> {
  return ask((reader) => reader.read<K>(read));
}

export function evaluate(check: Check): Observing<CheckResult> {
  return ask((reader) => reader.check(check));
}

/** Runs rules side by side, so that their questions are asked together. */
export function* together<T>(rules: Observing<T>[]): Observing<T[]> {
  const results: T[] = [];
  let open = [...rules.entries()];
  while (open.length > 0) {
    const questions: Question[] = [];
    open = open.filter(([index, rule]) => {
      const step = rule.next();
      if (step.done) results[index] = step.value;
      else questions.push(...step.value);
      return !step.done;
    });
    if (questions.length > 0) yield questions;
  }
  return results;
}

/** The same for two rules of different types. An action expires a fixed time after the first read that it rests on. */
export function* both<A, B>(first: Observing<A>, second: Observing<B>): Observing<[A, B]> {
  function* boxed<T>(rule: Observing<T>, box: { value: T }[]): Observing<void> {
    box.push({ value: yield* rule });
  }
  const [a, b]: [{ value: A }[], { value: B }[]] = [[], []];
  yield* together([boxed(first, a), boxed(second, b)]);
  if (!a[0] || !b[0]) throw new Error("A rule has ended without a result");
  return [a[0].value, b[0].value];
}

type Known = { [K in ReadKind]?: (read: Read<K>) => Answer<K> };

/** Runs a rule with some kinds of question answered from what is known already, and not by the cluster. */
export function* knowing<T>(known: Known, rule: Observing<T>): Observing<T> {
  const informed = (reader: ClusterReader): ClusterReader => ({
    check: (check) => reader.check(check),
    read<K extends ReadKind>(read: Read<K>): Promise<Answer<K>> {
      const kind: K = read.kind;
      const answer = known[kind];
      return answer ? Promise.resolve(answer(read)) : reader.read(read);
    },
  });
  for (let step = rule.next(); ; step = rule.next()) {
    if (step.done) return step.value;
    yield step.value.map((question) => (reader) => question(informed(reader)));
  }
}

/** A missing permission holds up only the rule that needed it. */
export function* unlessForbidden<T>(rule: Observing<T>, otherwise: (why: Condition) => T): Observing<T> {
  try {
    return yield* rule;
  } catch (error) {
    if (!(error instanceof ClusterError) || error.reason !== "Forbidden") throw error;
    return otherwise({ reason: error.reason, message: error.message });
  }
}
