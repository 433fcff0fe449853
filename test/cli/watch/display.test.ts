import { afterEach, expect, test, vi } from "vitest";
import { liveDisplay, openDisplay } from "../../../cli/watch/display.ts";
import { statusSchema } from "../../../shared/model/api/views.ts";
import { FakeTerminal } from "./fake-terminal.ts";

afterEach(() => {
  vi.restoreAllMocks();
  vi.unstubAllEnvs();
});

const REASON_IN = { Pending: "Queued", Draining: "Draining", Upgrading: "JobRunning", Verifying: "Verifying" };

function node(name, phase, rest = {}) {
  return { name, plan: "agents", phase, from: "v1", to: "v2", reason: REASON_IN[phase], ...rest };
}

function statusOf(...nodes) {
  const progress = { done: nodes.filter(({ phase }) => phase === "Succeeded").length, total: nodes.length };
  return statusSchema.parse({
    ...{ upgrade: "run", phase: "Running", ended: false, inProgress: 1, counts: { Running: 1 } },
    ...{ targets: [], stages: [], deferred: 0, truncated: false, warnings: [] },
    clusters: [{ name: "edge-1", phase: "Running", progress, nodes }],
  });
}

const workers = (amount, phase, rest) => Array.from({ length: amount }, (_, index) => node(`w${index}`, phase, rest));

function shown(terminal, ...statuses) {
  const display = liveDisplay(terminal, false);
  for (const status of statuses) display.show([status]);
  return display;
}

const unstamped = ({ lines }) => lines.map((line) => line.replace(/^\w{3} [\d-]{10} \d\d:\d\d:\d\d UTC /, ""));

test("it shows a progress bar and each node's phase", () => {
  const terminal = new FakeTerminal();
  const upgrading = node("w1", "Upgrading", { message: "Job j runs." });
  shown(terminal, statusOf(upgrading, node("w2", "Draining"), node("w3", "Pending"), node("s1", "Succeeded")));
  expect(unstamped(terminal)).toEqual([
    "Upgrade run: Running",
    "[########----------------------] 25%  1 of 4 nodes",
    expect.stringMatching(/^CLUSTER +NODE +PLAN +PHASE/),
    expect.stringMatching(/^edge-1 +w1 +agents +Upgrading .*Job j runs\.$/),
    expect.stringMatching(/^edge-1 +w2 +agents +Draining/),
    expect.stringMatching(/^edge-1 +w3 +agents +Pending$/),
    expect.stringMatching(/^edge-1 +s1 +agents +Succeeded$/),
  ]);
});

test("it redraws in place, only on a change, and at the end leaves only what lasts", () => {
  const terminal = new FakeTerminal();
  const statuses = ["Draining", "Upgrading", "Succeeded"].map((phase) => statusOf(node("w1", phase)));
  const display = shown(terminal, ...statuses);
  expect(terminal.lines.filter((line) => line.includes("%"))).toEqual([`[${"#".repeat(30)}] 100%  1 of 1 nodes`]);

  const { written } = terminal;
  display.show([statuses[2]]);
  expect(terminal.written).toBe(written);

  display.end();
  expect(unstamped(terminal)).toEqual(["edge-1/w1 agents: Succeeded"]);
  expect(terminal.wraps).toBe(true);
});

test("control characters in a message stay text", () => {
  const terminal = new FakeTerminal(200);
  const message = "a\x1b[2J\x1b[31mb\x1b]0;title\x07c\rd\x08\ne\u202e";
  const display = shown(terminal, statusOf(node("w1", "Failed", { reason: "JobFailed", message })));
  display.note(message);
  expect(terminal.lines.filter((line) => line.endsWith("abc\\u000dd\\u0008 e\\u202e"))).toHaveLength(3);
  expect(terminal.written).not.toContain("\x1b[31m");
});

test.each([
  [20, 40],
  [120, 8],
  [120, 3],
  [10, 2],
  [1, 1],
])("in %i columns and %i rows, the board fits and leaves no trace", (columns, rows) => {
  const terminal = new FakeTerminal(columns, rows);
  const message = "A long message. ".repeat(20);
  const display = shown(
    terminal,
    ...["Draining", "Upgrading"].map((phase) => statusOf(...workers(50, phase, { message }))),
  );
  expect(terminal.lines.length).toBeLessThan(rows);
  expect(terminal.lines.length > 0).toBe(rows > 1);
  display.end();
  expect(terminal.lines).toEqual([]);
});

test("a short terminal says how many nodes it leaves out", () => {
  const terminal = new FakeTerminal(120, 8);
  shown(terminal, statusOf(...workers(50, "Upgrading")));
  expect(terminal.lines.filter((line) => line.startsWith("edge-1"))).toHaveLength(3);
  expect(terminal.lines.at(-1)).toBe("and 47 more");
});

test("a narrow terminal wraps a lasting line, and loses none of it", () => {
  const terminal = new FakeTerminal(20);
  const message = "The budget shop/till allows no eviction now.";
  shown(terminal, statusOf(node("w1", "Draining", { reason: "DisruptionBudget", message }))).end();
  expect(unstamped({ lines: [terminal.lines.join("")] }).join("")).toBe(
    `edge-1/w1 agents: Draining (DisruptionBudget). ${message}`,
  );
});

test.each([
  [{ isTTY: true }, {}, { live: true, coloured: true }],
  [{ isTTY: true }, { NO_COLOR: "1" }, { live: true, coloured: false }],
  [{ isTTY: true }, { TERM: "dumb" }, { live: false, coloured: false }],
  [{ isTTY: true, columns: 0 }, {}, { live: false, coloured: false }],
  [{ isTTY: false }, {}, { live: false, coloured: false }],
])("stderr %j with %j gets %j", (stream, env, expected) => {
  const terminal = new FakeTerminal();
  const stderr = { columns: 120, rows: 40, write: (text) => terminal.write(text), ...stream };
  vi.spyOn(process, "stderr", "get").mockReturnValue(stderr);
  for (const [name, value] of Object.entries({ NO_COLOR: "", TERM: "xterm", ...env })) vi.stubEnv(name, value);
  const display = openDisplay();
  for (const phase of ["Verifying", "Succeeded"]) display.show([statusOf(node("w1", phase))]);
  expect(unstamped(terminal)).toContain("edge-1/w1 agents: Succeeded");
  expect({ live: display.live, coloured: terminal.written.includes("\x1b[32m") }).toEqual(expected);
});
