// A process that does to a home what the test that started it asks.
import { randomUUID } from "node:crypto";
import { type Home, openHome } from "../../../../runtime/embedded/home/home.ts";
import { lockHolder, tryLock } from "../../../../runtime/embedded/home/lock.ts";

const NOBODY = 65534;
const key = (sort: string) => ({ partition: "p", sort });
let home: Home;

/** Raises two items together, trying again when another process got there first. */
async function increment(padding = 0) {
  for (;;) {
    const old = await home.store.get(key("a"));
    const count = (old?.value.count ?? 0) + 1;
    const item = { revision: randomUUID(), value: { count, padding: "x".repeat(padding) } };
    const done = await home.store.transact([
      { type: "put", item: { key: key("a"), ...item }, expect: old ? { revision: old.revision } : "absent" },
      { type: "put", item: { key: key("z"), ...item }, expect: "any" },
    ]);
    if (done) return count;
  }
}

const commands = {
  async open(path, mode) {
    home = await openHome(path, mode);
    return { id: home.id, sealed: await home.vault.seal("token", { kind: "secret", name: "s" }) };
  },
  async increment(times, padding) {
    let count = 0;
    for (let done = 0; done < times; done++) count = await increment(padding);
    return count;
  },
  async reopenAndIncrement(path, times) {
    for (let done = 0; done < times; done++) {
      home = await openHome(path, "existing");
      await increment(50_000);
      await home.close();
    }
  },
  lock(path, command) {
    const taken = tryLock(path, command) !== undefined;
    globalThis.gc();
    return taken;
  },
  lookAtLockForEver(path) {
    setInterval(() => {
      for (let attempt = 0; attempt < 100; attempt++) lockHolder(path);
    });
  },
  /** File modes do not bind root. */
  dropRoot: () => process.getuid() === 0 && process.setuid(NOBODY),
};

process.on("message", async ([name, ...args]) => {
  try {
    process.send({ result: await commands[name](...args) });
  } catch (error) {
    process.send({ error: error.message });
  }
});
process.on("disconnect", () => process.exit());
process.send({});
