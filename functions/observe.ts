import type { Observing, Witness } from "../shared/engine/cluster-reader.ts";

export async function observe<T>(rule: Observing<T>, witness: Witness): Promise<T> {
  for (let step = rule.next(); ; step = rule.next()) {
    if (step.done) return step.value;
    await Promise.all(step.value.map((question) => question(witness)));
  }
}

/** For a rule that evaluates no check. */
export function observeBy<T>(rule: Observing<T>, reader: Pick<Witness, "read">): Promise<T> {
  return observe(rule, {
    read: (read) => reader.read(read),
    check: ({ name }) => Promise.reject(new Error(`The check ${name} cannot be evaluated here`)),
  });
}
