import fc from "fast-check";
import { describe, expect, it, vi } from "vitest";
import * as z from "zod";
import { REAL_WORLD } from "../../../cli/session.ts";
import { memoryHome } from "../../../runtime/embedded/home/home.ts";
import { createHandlerContext } from "../../../runtime/embedded/pipeline.ts";
import { canonicalJson, sameData } from "../../../shared/data/digest.ts";
import { Transaction } from "../../../shared/state/transaction.ts";

const KEY = { partition: "things", sort: "one" };

async function stored(record: { count: number }) {
  const state = createHandlerContext(memoryHome(REAL_WORLD.clock), REAL_WORLD);
  const parsed = vi.fn(() => true);
  const kind = { schema: z.object({ count: z.number() }).refine(parsed), key: () => KEY };
  const put = (after: { count: number }, before?: { count: number }) => {
    const transaction = new Transaction(state);
    transaction.put(kind, after, before);
    return transaction.commit();
  };
  await put(record);
  return { parsed, put, get: async () => (await state.table.get(kind, KEY)) ?? expect.unreachable() };
}

describe("the table", () => {
  it("parses each revision of a record once", async () => {
    const { parsed, put, get } = await stored({ count: 1 });
    await get();
    await put({ count: 2 }, await get());
    expect([await get(), await get()]).toEqual([{ count: 2 }, { count: 2 }]);
    expect(parsed).toHaveBeenCalledTimes(2);
  });

  it("lets only one of two readers write, even when the first writes back the very record", async () => {
    const { put, get } = await stored({ count: 1 });
    const [first, second] = [await get(), await get()];
    expect([await put(first, first), await put({ count: 2 }, second)]).toEqual([true, false]);
  });

  it("gives a record as its schema has it, and not as it was written", async () => {
    const written = { count: 1, stray: true };
    expect(await (await stored(written)).get()).toStrictEqual({ count: 1 });
  });
});

it("sameData agrees with canonical JSON", () => {
  const values = [fc.constantFrom(undefined, null, Number.NaN, 0, -0, "0", false)];
  const data = fc.anything({ values, key: fc.constantFrom("0", "length", "constructor"), maxDepth: 2, maxKeys: 2 });
  const samples = fc.sample(data, { numRuns: 300, seed: 1 }).map((value) => ({ value, json: canonicalJson(value) }));
  const wrong = samples.flatMap((a) => samples.filter((b) => sameData(a.value, b.value) !== (a.json === b.json)));
  expect(wrong).toEqual([]);
});
