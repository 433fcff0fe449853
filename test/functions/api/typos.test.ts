import { createHash } from "node:crypto";
import { expect, it } from "vitest";
import { clusterNamed } from "../../../functions/api/lookup.ts";
import { keys } from "../../../shared/state/keys.ts";
import { createTable } from "../../../shared/state/table.ts";
import { MINUTE } from "../../../shared/time/clock.ts";
import { plan, secret, upgrade } from "../../support/documents.ts";
import { useFleet } from "../../support/sandbox-fleet.ts";

it("suggests the nearest name of every kind", async () => {
  const { home, world, add } = await useFleet({});
  await add("berlin", {}, 1);
  const stages = [{ name: "production" }];
  await home.apply([plan("agents"), secret("hook-key", { a: "b" }), upgrade("patches", ["agents"], { stages })]);
  await home.api.createToken({ name: "deploy", role: "viewer" });
  await world.runFor(MINUTE);
  const { api } = home;

  for (const [call, meant] of [
    [() => api.explain({ cluster: "brelin" }), "berlin"],
    [() => api.listClusters({ name: "Berlin" }), "berlin"],
    [() => api.skip({ upgrade: "patches", cluster: "berlni" }), "berlin"],
    [() => api.status({ upgrade: "pathces" }), "patches"],
    [() => api.listRollouts({ name: "pathces" }), "patches"],
    [() => api.approve({ upgrade: "patches", stage: "prod" }), "production"],
    [() => api.skip({ upgrade: "patches", cluster: "berlin", node: "ww1" }), "w1"],
    [() => api.listPlans({ name: "agent" }), "agents"],
    [() => api.delete({ kind: "secrets", name: "hookkey" }), "hook-key"],
    [() => api.delete({ kind: "secrets", name: "system-upgrad/hook-key" }), "system-upgrade/hook-key"],
    [() => api.revokeToken({ name: "deplyo" }), "deploy"],
    [() => api.redrive({ queue: "step-clustr" }), "step-cluster"],
  ]) {
    await expect(call(), `${call}`).rejects.toThrow(`id you mean ${meant}?`);
  }
  expect((await api.explain({ cluster: "berlin", node: "ww1" })).message).toContain("Did you mean w1?");
  await expect(api.explain({ cluster: "tokyo" })).rejects.toThrow("To list them: fleetroll get clusters");
});

/** Gives what is said of a name, and counts the records that were read to say it. */
async function fleetOf(names: string[]) {
  const { home } = await useFleet();
  const { store } = home.home;
  const { value } = await store.get(keys.cluster("edge"));
  const put = (name) => ({ key: keys.cluster(name), revision: name, value: { ...value, name } });
  await Promise.all(names.map((name) => store.transact([{ type: "put", item: put(name), expect: "any" }])));
  let read = 0;
  const table = createTable({
    ...store,
    async query(query) {
      const page = await store.query(query);
      read += page.items.length;
      return page;
    },
  });
  return async (typed: string) => {
    read = 0;
    const { message } = await clusterNamed(table, typed).catch((error) => error);
    expect(read, typed).toBeLessThanOrEqual(800);
    return /Did you mean (.*)\?/.exec(message)?.[1];
  };
}

it("finds one typo among 10,000 numbered clusters, wherever it is, in a few of their records", async () => {
  const guess = await fleetOf(Array.from({ length: 10_000 }, (_, index) => `store-${`${index}`.padStart(4, "0")}-eu`));
  for (const typed of [
    "stroe-7421-eu",
    "tore-7421-eu",
    "xstore-7421-eu",
    "store_7421-eu",
    "STORE-7421-EU",
    "store-7421-e",
  ])
    expect(await guess(typed), typed).toBe("store-7421-eu");
  expect(await guess("store-0001-ue")).toBe("store-0001-eu");
  // Any other would be a store that was not meant.
  for (const typed of ["stroe-7421-ue", "x".repeat(5000), "\u00e9"]) expect(await guess(typed)).toBeUndefined();
});

it("and among 10,000 whose names have nothing in common", async () => {
  const names = Array.from({ length: 10_000 }, (_, index) =>
    createHash("sha256")
      .update(`${index}`)
      .digest("base64")
      .replaceAll(/[^a-z]/gi, "")
      .toLowerCase()
      .slice(0, 9),
  );
  const guess = await fleetOf(names);
  for (const [index, name] of names.slice(0, 90).entries()) {
    const at = index % name.length;
    expect(await guess(`${name.slice(0, at)}0${name.slice(at + 1)}`)).toBe(name);
  }
});
