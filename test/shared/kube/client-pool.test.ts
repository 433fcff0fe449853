import { expect, it } from "vitest";
import { ClusterClientPool } from "../../../shared/kube/client-pool.ts";
import { eventually } from "../../support/eventually.ts";

const MAX_IDLE = 64;

it("closes the client that has been idle longest, and none that is in use or watching", async () => {
  const closed = [];
  const connect = ({ token }) => ({ read: async () => null, watch: () => () => {}, close: () => closed.push(token) });
  const pool = new ClusterClientPool(connect, () => {});
  const storeOf = (name) => ({
    table: { get: async () => ({ cluster: name }) },
    vault: { open: async () => JSON.stringify({ server: "https://cluster.test", token: name }) },
  });
  const use = (name, then = async () => {}) =>
    pool.use(storeOf(name), { name, credentialId: "1" }, (client) => client.read({ kind: "identity" }).then(then));

  await pool.follow(storeOf("watching"), { name: "watching", credentialId: "1" }, "upgrade");
  await use("watching");
  await use("in-use", async () => {
    for (const name of ["used-again", "oldest", "used-again"]) await use(name);
    for (let index = 1; index < MAX_IDLE; index++) await use(`other-${index}`);
    await eventually(() => closed.length > 0);
    expect(closed).toEqual(["oldest"]);
  });
  pool.close();
  await eventually(() => closed.length === MAX_IDLE + 3);
  expect(new Set(closed).size).toBe(closed.length);
});
