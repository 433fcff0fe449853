/** Resolves once every promise that can settle without I/O has settled. Call it from a microtask. */
export function microtasksDone(): Promise<void> {
  return new Promise((resolve) => process.nextTick(resolve));
}
