import { describe, expect, test } from "vitest";
import { prune } from "../../../functions/sweep/prune.ts";
import { dynamoStore } from "../../../shared/adapters/aws/store.ts";
import { NO_QUEUE } from "../../../shared/adapters/queue.ts";
import { encodeMessage } from "../../../shared/model/messages.ts";
import { changeClusterRollouts, PAGE } from "../../../shared/state/cluster-rollouts.ts";
import { keys, ranges } from "../../../shared/state/keys.ts";
import { ROLLOUT } from "../../../shared/state/record-types.ts";
import { createState } from "../../../shared/state/transaction.ts";
import { HOUR, MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { AlertmanagerModel } from "../../support/alertmanager-model.ts";
import { NEW } from "../../support/documents.ts";
import { NIGHTLY } from "../../support/nightly.ts";
import { HOOKS } from "../hooks.ts";
import { Random } from "../random.ts";
import { Account } from "./account.ts";
import { serviceError } from "./expressions.ts";
import { applyUpgrade, importFleet, mostAtOnce, timesOf, until } from "./fleet.ts";
import { stackLimits } from "./limits.ts";
import { FunctionProcess } from "./process.ts";
import { largeFleet, smallQuota } from "./scenarios.ts";

const limits = stackLimits();
const UP = { upgrade: "up" };
const ended = (account: Account) => until(account, "up", (status) => status.ended);

/** Runs a test in a new account. */
function inAccount(settings: object, work: (account: Account) => Promise<void>) {
  const account = new Account({ limits, busyMs: 20, ...settings });
  return account.run(HOUR, () => work(account));
}

/** The table, as a function of 512 MB has it. */
function stateIn({ timeline, dynamo }: Account) {
  const process = new FunctionProcess(timeline, new Random(1), 512);
  return { process, ...createState(dynamoStore(process.client(dynamo), "table", process.timing), NO_QUEUE, timeline) };
}

describe("the benchmarks' scenarios", () => {
  const WELL = { problems: [], deadLetters: 0, spins: 0 };

  test("a fleet is upgraded through a delete, a pause, an abort and a mass retry", async () => {
    expect(await largeFleet(NIGHTLY ? 400 : 40, { limits, busyMs: 20 })).toMatchObject(WELL);
  });

  test("with a quota of 10, imports and the rollout finish, and a pause gets through", async () => {
    const outcome = await smallQuota(NIGHTLY ? 100 : 40, { limits, busyMs: 10, quota: 10 });
    expect(outcome).toMatchObject(WELL);
    expect(outcome.lambdaThrottles).toBeGreaterThan(0);
  });
});

test("each of 30 clusters at once gets every hook once, with no failed message", () =>
  inAccount({}, async (account) => {
    const alertmanager = new AlertmanagerModel(() => account.timeline.now());
    const told = new Set<string>();
    account.onRequest = async (url, request) => {
      if (url.pathname.startsWith("/api/")) return alertmanager.request(url, request);
      told.add(request.headers["webhook-id"]);
      return { status: 204, headers: {}, body: "" };
    };
    const stages = [{ name: "all", size: 30, concurrency: 30 }];
    const members = await importFleet(account, stages);
    await applyUpgrade(account, "up", stages, { hooks: HOOKS });
    expect((await ended(account)).phase).toBe("Succeeded");
    await account.sleep(5 * SECOND);
    expect(members.map((member) => timesOf(member, "jobCreated").length)).toEqual(members.map(() => 3));
    expect([told.size, alertmanager.silences.length, alertmanager.active(), [...account.errors]]).toEqual([
      60,
      30,
      [],
      [],
    ]);
  }));

test("a soak of 200 clusters ends, with no failed message", () =>
  inAccount({}, async (account) => {
    const stages = [{ name: "all", size: 200, concurrency: 1, soak: "2s" }];
    const members = await importFleet(account, stages);
    for (const { cluster } of members.slice(1)) cluster.setVersion("node", NEW);
    const from = account.timeline.now();
    await applyUpgrade(account, "up", stages);
    expect((await ended(account)).phase).toBe("Succeeded");
    expect(account.timeline.now() - from).toBeLessThan(3 * MINUTE);
    expect([...account.errors]).toEqual([]);
  }));

test("10,000 reads at once neither time out nor fill a function's memory", () =>
  inAccount({}, async (account) => {
    const { process, store } = stateIn(account);
    await Promise.all(Array.from({ length: 10_000 }, (_, n) => store.get({ partition: `p${n}`, sort: "s" })));
    expect([process.requests, process.timeouts]).toEqual([10_000, 0]);
    expect(process.peakMegabytes).toBeLessThan(128);
  }));

test("a pause is written at once while clusters join a rollout in their hundreds", () =>
  inAccount({}, async (account) => {
    const stages = [{ name: "all", size: 150, concurrency: 1, approval: true }];
    await applyUpgrade(account, "up", stages);
    await account.sleep(5 * SECOND);
    const importing = importFleet(account, stages);
    await account.sleep(SECOND);
    await (await account.connect("operator")).pause(UP);
    await importing;
    expect(account.dynamo.causes.get("conflicts on upgrades …") ?? 0).toBeLessThan(5);
  }));

test("a skip of more than a page of clusters goes on in a handler, through a failure and a repeat", () =>
  inAccount({}, async (account) => {
    const size = PAGE + 10;
    const stages = [{ name: "all", size, concurrency: 1 }];
    const members = await importFleet(account, stages);
    const [api, state] = [await account.connect("operator"), stateIn(account)];
    await api.pauseAll({});
    await applyUpgrade(account, "up", stages);
    await until(account, "up", ({ counts }) => counts.Pending === size);
    const why = { reason: "JobFailed", message: "It failed." };
    const rollout = await state.table.get(ROLLOUT, keys.rollout("up", 1));
    await changeClusterRollouts(
      state,
      rollout,
      members.map(({ name }) => name),
      (record) => ({ ...record, standing: "failed", why }),
    );
    expect((await ended(account)).phase).toBe("Failed");

    const { warnings } = await api.skip({ ...UP, failedWith: "JobFailed" });
    expect(warnings).toContainEqual(expect.stringContaining(`${size} clusters are changed in the background`));
    await api.skip(UP);
    const midway = await until(account, "up", ({ counts }) => counts.Skipped > 50, 20);
    expect(midway).toMatchObject({ ended: false, counts: { Failed: expect.any(Number) } });
    account.dynamo.TransactWriteItems = () => {
      delete account.dynamo.TransactWriteItems;
      throw serviceError("AccessDeniedException");
    };

    expect(await ended(account)).toMatchObject({ phase: "Succeeded", counts: { Skipped: size } });
    expect(account.errors.size).toBe(1);
    expect((await state.store.query({ ...ranges.selections("up", 1), limit: 1 })).items).toEqual([]);
  }));

test("a pruned rollout leaves no shard of its counters", () =>
  inAccount({}, async (account) => {
    const stages = [{ name: "all", size: 3, concurrency: 3 }];
    await importFleet(account, stages);
    await applyUpgrade(account, "up", stages);
    await ended(account);
    const counterRows = () => account.dynamo.Scan().Items.filter(({ sk }) => sk.S.startsWith("tally#1"));
    expect(counterRows().length).toBeGreaterThan(1);
    await (await account.connect("admin")).delete({ kind: "upgrades", name: "up" });
    await account.sleep(MINUTE);
    await prune(stateIn(account), SECOND);
    expect(counterRows()).toEqual([]);
  }));

describe("while one item of each transaction lags", () => {
  /** Gives `advance-rollout` every chance to read between the items. */
  function keepWaking({ timeline, queues }: Account): void {
    const Entries = [{ MessageBody: encodeMessage({ type: "advance-rollout", ...UP }) }];
    const wake = () => queues["advance-rollout"].SendMessageBatch({ Entries }) && timeline.after(300, wake);
    wake();
  }

  const lagging = (prefix: string, ms: number) => ({ lagMs: ({ sort }) => (sort.startsWith(prefix) ? ms : 0) });

  test("a stage keeps to its concurrency, although the slots do not show a grant yet", () =>
    inAccount(lagging("slots#", 2 * SECOND), async (account) => {
      const stages = [{ name: "all", size: 3, concurrency: 1 }];
      const members = await importFleet(account, stages);
      await applyUpgrade(account, "up", stages);
      keepWaking(account);
      expect([(await ended(account)).phase, mostAtOnce(members)]).toEqual(["Succeeded", 1]);
    }));

  test("no cluster takes the slot of one whose failure is not counted yet", () =>
    inAccount(lagging("tally#", 2 * SECOND), async (account) => {
      const stages = [{ name: "all", size: 3, concurrency: 1 }];
      const members = await importFleet(account, stages);
      for (const { cluster } of members) cluster.script({ exitCode: 1 });
      await applyUpgrade(account, "up", stages);
      keepWaking(account);
      expect((await ended(account)).phase).toBe("Failed");
      expect(members.flatMap((member) => timesOf(member, "cordon"))).toHaveLength(1);
    }));

  test("a rollout does not succeed without a cluster that is assigned, but not counted yet", () => {
    const lags = [0, 80 * SECOND];
    const lagMs = ({ sort }) => (sort.startsWith("tally#") ? (lags.shift() ?? 0) : 0);
    return inAccount({ lagMs }, async (account) => {
      const stages = [{ name: "all", size: 2, concurrency: 1 }];
      const members = await importFleet(account, stages);
      members[0].cluster.setVersion("node", NEW);
      await applyUpgrade(account, "up", stages);
      keepWaking(account);
      expect(await ended(account)).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 2 } });
    });
  });
});

describe("a handler whose writes keep losing counts a spin", () => {
  test.each([
    ["to a conflict", "TransactionConflictException"],
    ["to throttling", "ThrottlingException"],
    ["their condition", "ConditionalCheckFailedException"],
  ])("when they lose %s", (_, name) =>
    inAccount({}, async (account) => {
      const write = account.dynamo.UpdateItem.bind(account.dynamo);
      account.dynamo.UpdateItem = (input) => {
        if (input.Key.sk.S.startsWith("rollout#")) throw serviceError(name);
        return write(input);
      };
      await applyUpgrade(account, "up", [{ name: "all", concurrency: 1 }]);
      await account.sleep(15 * SECOND);
      expect(account.metrics.get("spins")).toBeGreaterThan(0);
    }),
  );
});

test("a page that fails every time counts a spin in each of the alarm's periods", () =>
  inAccount({}, async (account) => {
    const stages = [{ name: "all", size: 2, concurrency: 1 }];
    await importFleet(account, stages);
    await account.sleep(MINUTE);
    const write = account.dynamo.TransactWriteItems.bind(account.dynamo);
    account.dynamo.TransactWriteItems = (input) => {
      if (JSON.stringify(input).includes("roster#")) throw serviceError("ValidationException");
      return write(input);
    };
    await applyUpgrade(account, "up", stages);
    await account.sleep(2 * MINUTE);
    expect(account.metrics.get("spins")).toBeUndefined();
    for (let periods = 0; periods < 3; periods++) {
      account.metrics.clear();
      await account.sleep(5 * MINUTE);
      expect(account.metrics.get("spins")).toBeGreaterThan(0);
    }
  }));
