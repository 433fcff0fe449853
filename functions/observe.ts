import type { ClusterReader, Observing } from "../shared/engine/cluster-reader.ts";

export async function observe<T>(rule: Observing<T>, reader: ClusterReader): Promise<T> {
  for (let step = rule.next(); ; step = rule.next()) {
    if (step.done) return step.value;
    await Promise.all(step.value.map((question) => question(reader)));
  }
}

/** For a rule that evaluates no check. */
export function observeBy<T>(rule: Observing<T>, reader: Pick<ClusterReader, "read">): Promise<T> {
  return observe(rule, {
    read: (read) => reader.read(read),
    check: ({ name }) => Promise.reject(new Error(`The check ${name} cannot be evaluated here`)),
  });
}
