import { setImmediate } from "node:timers/promises";
import { expect, it } from "vitest";
import { unlessForbidden } from "../../../shared/engine/cluster-reader.ts";
import { ClusterError } from "../../../shared/errors.ts";
import { withMemoisedReader } from "../../../shared/kube/memoised-reader.ts";
import { aContext } from "../../support/engine.ts";

const FORBIDDEN = new ClusterError("Forbidden", "No.");

/** Its node `forbidden` fails at once, and every other read takes a turn of the event loop. */
function aClient(log) {
  return {
    async read({ name }) {
      if (name === "forbidden") throw FORBIDDEN;
      log.push(`asked ${name}`);
      await setImmediate();
      log.push(`answered ${name}`);
      return null;
    },
  };
}

function twoBranches(reader) {
  const read = (name) => reader.read({ kind: "node", name });
  return Promise.all([read("forbidden"), read("w1").then(() => read("w2"))]);
}

it("makes each read once", async () => {
  const log = [];
  await withMemoisedReader({}, aContext(), aClient(log), async (reader) => {
    for (const name of ["w1", "w2", "w1"]) await reader.read({ kind: "node", name });
  });
  expect(log).toEqual(["asked w1", "answered w1", "asked w2", "answered w2"]);
});

it.each([
  ["fails", twoBranches, FORBIDDEN],
  ["handles the failure", (reader) => unlessForbidden(twoBranches(reader), () => "blocked"), "blocked"],
])("a decision that %s leaves no read in flight, and its other branches start none", async (_title, decide, result) => {
  const log = [];
  expect(await withMemoisedReader({}, aContext(), aClient(log), decide).catch((error) => error)).toBe(result);
  expect(log).toEqual(["asked w1", "answered w1"]);
  await setImmediate();
  expect(log).toEqual(["asked w1", "answered w1"]);
});
