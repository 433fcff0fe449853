import { expect, vi } from "vitest";

/** The process dies before that transaction. Nothing else may be working on the home meanwhile. */
export function killAt(home, isFatal) {
  const { store } = home.home;
  const transact = store.transact.bind(store);
  let count = 0;
  return vi.spyOn(store, "transact").mockImplementation((writes) => {
    if (isFatal(count++, writes)) throw new Error("killed");
    return transact(writes);
  });
}

/** Stops the home's pipeline, and gives the command. True if that has ended before it was killed. */
export async function runUntilKilled(home, isFatal, command: () => Promise<unknown>): Promise<boolean> {
  await home.stop();
  const spy = killAt(home, isFatal);
  const ended = await command().then(
    () => true,
    (error) => expect(error.message).toBe("killed") && false,
  );
  spy.mockRestore();
  return ended;
}
