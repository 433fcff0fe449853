import { expect, it } from "vitest";
import { ChangeLog } from "../../../cli/watch/change-log.ts";
import type { NodeStatus, Status } from "../../../shared/model/api/views.ts";

const RUNNING: Status = {
  ...{ upgrade: "run", phase: "Running", ended: false, inProgress: 1, deferred: 0, truncated: false },
  ...{ targets: [], stages: [], counts: {}, warnings: [], clusters: [] },
};

function watching() {
  const lines: string[] = [];
  let now = 0;
  const log = new ChangeLog(({ line }) => void lines.push(line), { now: () => now });
  /** Polls at that second, and gives the lines that the poll has added. */
  return (second: number, ...states: (Pick<NodeStatus, "phase"> & Partial<NodeStatus>)[]): string[] => {
    now = second * 1000;
    const nodes = states.map((state, index) => ({ name: `w${index + 1}`, plan: "os", from: "1", to: "2", ...state }));
    log.status({ ...RUNNING, clusters: [{ name: "edge", phase: "Running", nodes }] }, false);
    return lines.splice(0);
  };
}

const draining = (message: string) => ({ phase: "Draining", reason: "Draining", message }) as const;

it("tells what a step waits for once it drags on, and then at most twice a minute", () => {
  const poll = watching();
  expect(poll(0, draining("Cordoning."))).toEqual(["edge/w1 os: Draining. Cordoning."]);
  expect(poll(1, draining("3 pods."))).toEqual([]);
  expect(poll(3, draining("2 pods."))).toEqual(["edge/w1 os: Draining. 2 pods."]);
  expect(poll(10, draining("1 pod."))).toEqual([]);
  expect(poll(33, draining("1 pod."))).toEqual(["edge/w1 os: Draining. 1 pod."]);
  expect(poll(600, draining("1 pod."))).toEqual([]);
});

it("tells of the wait between two Jobs only if it lasts", () => {
  const poll = watching();
  const between = { phase: "Upgrading", reason: "WaitingForJob", message: "Not yet." } as const;
  expect(poll(0, between, between)).toEqual([]);
  expect(poll(1, { phase: "Succeeded" }, between)).toEqual(["edge/w1 os: Succeeded"]);
  expect(poll(5, { phase: "Succeeded" }, between)).toEqual(["edge/w2 os: Upgrading (WaitingForJob). Not yet."]);
});

it("passes over the nodes that had finished before the first poll", () => {
  const poll = watching();
  expect(poll(0, { phase: "Succeeded" }, { phase: "Pending", reason: "Queued" })).toEqual([]);
  expect(poll(1, { phase: "Succeeded" }, { phase: "Succeeded" })).toEqual(["edge/w2 os: Succeeded"]);
});

it("tells what held an earlier command up only if it lasts", () => {
  const lines: string[] = [];
  let now = 60_000;
  const log = new ChangeLog(({ line }) => void lines.push(line), { now: () => now });
  const since = new Date(0).toISOString();
  const away: Status = { ...RUNNING, inProgress: 0, reason: "Unreachable", message: "No answer.", since };

  log.status(away, true);
  expect(lines).toEqual([]);
  now += 3000;
  log.status(away, true);
  expect(lines).toEqual(["Upgrade run: Running (Unreachable). No answer."]);
});

it("tells a wait with its end, and the expected end again only when that has moved far", () => {
  const lines: string[] = [];
  const log = new ChangeLog(({ line }) => void lines.push(line), { now: () => Date.parse("2027-01-04T12:00:00Z") });
  const waiting = { reason: "Frozen", until: "2027-01-18T00:00:00Z" } as const;
  for (const end of ["18T03:00:20", "18T09:00:00", "25T09:00:00"])
    log.status(
      { ...RUNNING, reason: "Frozen", message: "A freeze.", waiting, estimatedEndAt: `2027-01-${end}Z` },
      false,
    );
  expect(lines).toEqual([
    "Upgrade run: Waiting (Frozen) until Mon 2027-01-18 00:00 UTC. A freeze.",
    "Upgrade run: Expected to end Mon 2027-01-18 03:01 UTC, if nothing fails or waits for a person.",
    "Upgrade run: Expected to end Mon 2027-01-25 09:00 UTC, if nothing fails or waits for a person.",
  ]);
});
