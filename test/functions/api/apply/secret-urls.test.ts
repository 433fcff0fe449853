import { Webhook } from "standardwebhooks";
import { describe, expect, it } from "vitest";
import { applyResources } from "../../../../functions/api/apply/apply.ts";
import { prune, setRetention } from "../../../../functions/sweep/prune.ts";
import { createHandlerContext } from "../../../../runtime/embedded/pipeline.ts";
import { planHash } from "../../../../shared/engine/plan-hash.ts";
import { planSchema } from "../../../../shared/model/plan.ts";
import { resourceSchema } from "../../../../shared/model/resource.ts";
import { recordEvent } from "../../../../shared/state/events.ts";
import { sealSecrets } from "../../../../shared/state/migration/seal-secrets.ts";
import { SEALED_URL } from "../../../../shared/state/record-types.ts";
import { withRevisions } from "../../../../shared/state/revisions.ts";
import { createTable } from "../../../../shared/state/table.ts";
import { Transaction } from "../../../../shared/state/transaction.ts";
import { DAY, HOUR, MINUTE } from "../../../../shared/time/clock.ts";
import { restorer, saved, storageOf } from "../../../support/backups.ts";
import { CHANNEL, NEW, OS_IMAGE, plan, secret, upgrade } from "../../../support/documents.ts";
import { allOf, useFleet } from "../../../support/sandbox-fleet.ts";

const SECRET_CHANNEL = "https://me:MARK-login@releases.example.com/channels/stable?token=MARK-query";
const PROXY = "http://me:MARK-proxy@proxy.example.com:3128";
const CHECK = "https://shop.example.com/$(CLUSTER)?key=MARK-check";
const WEBHOOKS = ["https://hooks.example.com/in?t=MARK-hook", "https://chat.example.com/T0/MARK0123456789abcdef"];
const DIGEST = { annotations: { "upgrade.cattle.io/digest": "spec.channel,spec.upgrade.envs" } };

function k3s(spec = {}) {
  const container = { image: "rancher/k3s-upgrade", envs: [{ name: "HTTPS_PROXY", value: PROXY }] };
  return plan("k3s", { channel: SECRET_CHANNEL, upgrade: container, ...spec }, DIGEST);
}

function up(spec = {}) {
  const notify = WEBHOOKS.map((webhook) => ({ webhook, events: ["Succeeded"] }));
  return upgrade("up", ["k3s"], { checks: [{ name: "shop", http: { url: CHECK } }], notify, ...spec });
}

async function setUp(fleet = undefined) {
  const t = await useFleet(fleet);
  const { home } = t;
  const requested = [];
  home.outside.web.request = async (url) => {
    requested.push(url.href);
    return { status: 200, headers: {}, body: "" };
  };
  t.release(NEW, SECRET_CHANNEL);
  async function rows(partition = undefined) {
    const found = [];
    for await (const { item } of home.home.store.everything())
      if (item && item.key.partition === (partition ?? item.key.partition)) found.push(item);
    return found;
  }
  const exported = async () =>
    [...(await allOf(home.api.listPlans)), ...(await allOf(home.api.listUpgrades))].map(
      ({ status: _, ...rest }) => rest,
    );
  const jobs = (name = "edge") =>
    t.clusters[name].history.filter(({ type, step }) => type === "jobCreated" && step === "upgrade");
  return { ...t, requested, rows, exported, jobs, context: createHandlerContext(home.home, home.outside) };
}

describe("the secret parts of a URL", () => {
  it("are kept in a container whatever the scheme, and whatever a password holds", async () => {
    const t = await setUp();
    const args = ["postgres://me:MARK-db@db/app", "redis://:MARK-cache@cache", "https://me:a;MARK@example.com; true"];
    await t.home.apply([k3s({ upgrade: { image: "rancher/k3s-upgrade", args } }), up()]);
    await t.statusAfter(MINUTE);

    expect(t.jobs()[0].manifest.spec.template.spec.containers[0].args).toEqual(args);
    expect(JSON.stringify([await t.rows(), await t.exported()])).not.toContain("MARK");
  });

  it("reach their servers and the Job, and are in no record and no reply", async () => {
    const t = await setUp();
    await t.home.apply([k3s(), up()]);
    const status = await t.statusAfter(10 * MINUTE);

    expect(status.phase).toBe("Succeeded");
    expect(new Set(t.channelReads)).toEqual(new Set([SECRET_CHANNEL]));
    expect(new Set(t.requested)).toEqual(new Set([CHECK.replace("$(CLUSTER)", "edge"), ...WEBHOOKS]));
    expect(JSON.stringify(t.jobs()[0].manifest)).toContain(PROXY);
    expect(t.clusters.edge.nodes()[0].labels["plan.upgrade.cattle.io/k3s"]).toBe(
      planHash(planSchema.parse(k3s()), NEW, {}),
    );
    expect(JSON.stringify(await t.rows())).not.toContain("MARK");
    expect(JSON.stringify([status, await t.exported(), await t.events()])).not.toMatch(/MARK|sealed/);
  });

  it("are kept by an export that is applied or previewed", async () => {
    const t = await setUp();
    await t.home.apply([k3s(), up()]);
    const documents = await t.exported();
    expect(documents[0].spec.channel).toBe("https://(hidden)@releases.example.com/channels/stable?(hidden)");

    const { items } = await t.home.api.preview({ resources: documents.map((each) => resourceSchema.parse(each)) });
    expect(items).toMatchObject([{ blockers: [], targets: [{ version: NEW }] }]);
    expect((await t.home.apply(documents)).items).toMatchObject([{ result: "unchanged" }, { result: "unchanged" }]);
    // As an earlier version printed it.
    const partly = k3s({ channel: SECRET_CHANNEL.replace("me:MARK-login", "(hidden)") });
    expect((await t.home.apply([partly])).items).toMatchObject([{ result: "unchanged" }]);

    documents[1].spec.notify.reverse();
    await t.home.apply(documents);
    expect(await t.statusAfter(10 * MINUTE)).toMatchObject({ phase: "Succeeded" });
    expect(t.requested.slice(-2)).toEqual(WEBHOOKS.toReversed());
  });

  it.each([
    ["another host", k3s({ channel: "https://(hidden)@other.example.com/channels/stable?(hidden)" }), "unchanged"],
    ["another path", k3s({ channel: "https://(hidden)@releases.example.com/channels/latest?(hidden)" }), "unchanged"],
    ["another query", k3s({ channel: "https://(hidden)@releases.example.com/channels/stable?a=1" }), "unchanged"],
    [
      "another Plan",
      plan("other", { channel: "https://(hidden)@releases.example.com/channels/stable?(hidden)" }),
      "no such URL",
    ],
    ["one of two alike", up({ notify: [{ webhook: "https://hooks.example.com/in?(hidden)" }] }), "several"],
  ])("are not lent to %s", async (_what, document, words) => {
    const t = await setUp({});
    await t.home.apply([
      k3s(),
      up({ notify: ["a", "b"].map((t) => ({ webhook: `https://hooks.example.com/in?${t}` })) }),
    ]);
    const before = await t.rows();
    await expect(t.home.apply([document])).rejects.toMatchObject({
      problems: [{ name: document.metadata.name, message: expect.stringContaining(words) }],
    });
    expect(await t.rows()).toEqual(before);
  });

  it("move with a backup to a home that has another key", async () => {
    const t = await setUp();
    await t.home.stop();
    await t.home.apply([k3s(), up()]);
    const next = await t.world.addHome();
    await (await restorer(await saved(storageOf(t.home.home), t.world.timeline), t.world.timeline))(
      storageOf(next.home),
    );
    expect((await next.apply(await t.exported())).items).toMatchObject([
      { result: "unchanged" },
      { result: "unchanged" },
    ]);
  });

  it("are shared by Plans, and go with the last that has them", async () => {
    const t = await setUp();
    const os = plan("os", { channel: SECRET_CHANNEL, ...OS_IMAGE });
    await t.home.apply([k3s(), os, up({ plans: ["k3s", "os"] })]);
    await t.statusAfter(10 * MINUTE);
    const uses = async () => (await t.rows("urls")).map(({ value }) => value.use).sort();
    expect(await t.rows("channels")).toHaveLength(1);

    await t.home.apply([up({ notify: [] })]);
    expect(await uses()).toEqual(["channel", "check", "container"]);
    await t.home.api.delete({ kind: "upgrades", name: "up" });
    await t.home.api.delete({ kind: "plans", name: "k3s" });
    expect(await uses()).toEqual(["channel"]);
    await t.home.api.delete({ kind: "plans", name: "os" });
    expect([await uses(), await t.rows("channels")]).toEqual([[], []]);
  });

  it("stay for a node in progress, whose Upgrade was deleted", async () => {
    const t = await setUp();
    const job = t.clusters.edge.script({ hold: true });
    await t.home.apply([k3s(), up()]);
    await t.world.runFor(MINUTE);
    await t.home.api.delete({ kind: "upgrades", name: "up" });
    await t.home.api.delete({ kind: "plans", name: "k3s" });
    expect((await t.rows("urls")).map(({ value }) => value.use)).toContain("check");

    job.release();
    await setRetention(t.context, 5 * MINUTE);
    await t.world.runFor(15 * MINUTE);
    expect(t.clusters.edge.nodes()).toMatchObject([{ unschedulable: false, kubeletVersion: NEW }]);
    expect(await t.rows("urls")).toEqual([]);
  });

  it("that cannot be decrypted run no node again, and are fixed by the same files", async () => {
    const t = await setUp();
    await t.home.apply([k3s(), up({ poll: "1m" })]);
    await t.statusAfter(10 * MINUTE);
    const transaction = new Transaction(t.context);
    for (const { value } of await t.rows("urls")) transaction.overwrite(SEALED_URL, { ...value, sealed: "v1.AAAA" });
    await transaction.commit();
    await t.statusAfter(10 * MINUTE);
    await expect(t.home.apply(await t.exported())).rejects.toThrow("cannot be decrypted");

    await t.home.apply([k3s(), up({ poll: "1m" })]);
    await t.statusAfter(10 * MINUTE);
    expect([await t.rollouts(), t.jobs().length]).toEqual([[`up-1 ${NEW} Succeeded`], 1]);
  });
});

describe("pruning", () => {
  async function passes(t, count) {
    for (let pass = 0; pass < count; pass++) {
      t.world.timeline.advanceTo(t.world.timeline.now() + DAY);
      await prune(t.context);
    }
    return (await t.rows("revisions")).map(({ value }) => value.plan.spec.concurrency).sort();
  }

  it("removes the revisions and the channels that nothing uses", async () => {
    const t = await setUp();
    for (const concurrency of [1, 2, 3]) {
      t.release(NEW, `${CHANNEL}-${concurrency}`);
      await t.home.apply([plan("k3s", { channel: `${CHANNEL}-${concurrency}`, concurrency }), upgrade("up", ["k3s"])]);
      await t.statusAfter(5 * MINUTE);
    }
    await setRetention(t.context, MINUTE);
    await t.world.runFor(3 * MINUTE);
    // The node's task names the first.
    expect(await passes(t, 0)).toEqual([1, 3]);
    expect(await t.rows("channels")).toMatchObject([{ value: { url: `${CHANNEL}-3` } }]);
  });

  it("spares a revision that a handler is about to name, however long that takes", async () => {
    const t = await setUp({});
    await t.home.stop();
    const revision = { digest: "d", plan: planSchema.parse(plan("k3s")), secrets: {} };
    await withRevisions(t.context, [revision], async () => {});
    expect(await passes(t, 1)).toEqual([1]);
    await withRevisions(t.context, [revision], async () => expect(await passes(t, 1)).toEqual([1]));
    await withRevisions(t.context, [revision], async () => expect(await passes(t, 2)).toEqual([]));
    expect(await passes(t, 0)).toEqual([1]);
  });
});

describe("what format 1 stored in clear", () => {
  /** The step is killed after each record that it rewrites, and starts again. */
  async function migrateWithCrashes({ context }) {
    for (let done = false; !done; ) {
      let wrote = false;
      const store = Object.create(context.store);
      store.transact = async (writes) => {
        if (wrote) throw new Error("killed");
        const key = writes[0].item?.key ?? writes[0].key;
        wrote = !["urls", "revisions"].includes(key.partition);
        return context.store.transact(writes);
      };
      done = await sealSecrets.run({ ...context, store, table: createTable(context.store) }).then(
        () => true,
        (error) => (error.message === "killed" ? false : Promise.reject(error)),
      );
    }
  }
  const applyInClear = ({ context }, documents) =>
    applyResources({ ...context, by: "tester" }, { resources: documents.map((each) => resourceSchema.parse(each)) });

  it("is sealed in mid-rollout, with no new rollout, approval or Job", async () => {
    const t = await setUp({});
    const [edge, broken] = [await t.add("edge", {}, 2), await t.add("broken")];
    const job = edge.script({ node: "w1", hold: true });
    broken.script({ exitCode: 1 });
    const stages = [{ name: "all", approval: true, concurrency: 2, maxFailures: 1 }];
    const documents = [
      secret("repo", { env: "export REPO_PASSWORD=MARK-file" }),
      k3s(),
      up({ stages, strategy: { retries: 0 } }),
    ];
    await applyInClear(t, documents);
    await t.home.api.approve({ upgrade: "up", stage: "all" });
    await t.world.runFor(5 * MINUTE);
    await t.home.stop();
    const transaction = new Transaction(t.context);
    recordEvent(transaction, { type: "NodeFailed", message: "It failed. Its last line: login with MARK-file." });
    await transaction.commit();
    const answers = async () => (await t.rows("channels")).map(({ value }) => value.answer);
    const before = await answers();

    await migrateWithCrashes(t);
    expect(JSON.stringify(await t.rows())).not.toContain("MARK");
    expect(await answers()).toEqual(before);
    await t.home.restart();
    const generation = async () => (await t.rows("upgrades"))[0].value.generation;
    const was = await generation();
    expect((await t.home.apply(documents)).items.map(({ result }) => result)).toEqual(Array(3).fill("unchanged"));
    expect(await generation()).toBe(was);
    await t.home.apply(documents.slice(0, 2).concat(up({ stages, strategy: { retries: 0 }, poll: "1m" })));
    job.release();
    await t.statusAfter(20 * MINUTE);

    expect(await t.rollouts()).toHaveLength(1);
    expect([t.jobs().map(({ node }) => node), t.jobs("broken").length]).toEqual([["s1", "w1", "w2"], 1]);
    expect(JSON.stringify(t.jobs()[2].manifest)).toContain(PROXY);
  });

  it("keeps the channels of a recipe's stops", async () => {
    const t = await setUp();
    const stop = SECRET_CHANNEL.replace("stable", "v1.34");
    t.release("v1.35.1+k3s1", SECRET_CHANNEL);
    t.release(NEW, stop);
    await applyInClear(t, [
      up({ plans: undefined, kubernetes: { channel: SECRET_CHANNEL }, stages: [{ name: "all", approval: true }] }),
    ]);
    await t.world.runFor(MINUTE);
    await t.home.stop();

    await migrateWithCrashes(t);
    await prune(t.context);
    expect(JSON.stringify(await t.rows())).not.toContain("MARK");
    expect(await t.rows("channels")).toHaveLength(2);
    await t.home.restart();
    await t.home.api.approve({ upgrade: "up", stage: "all" });
    await t.statusAfter(HOUR);
    expect(await t.rollouts()).toEqual(["up-1 v1.35.1+k3s1 Succeeded"]);
    expect(new Set(t.channelReads)).toEqual(new Set([SECRET_CHANNEL, stop]));
  });
});

describe("a webhook's key", () => {
  const signed = upgrade("up", ["k3s"], { notify: [{ webhook: "https://hooks.example.com/in", secret: "hook" }] });
  const about = ({ warnings }) => warnings.filter((warning) => warning.includes("Secret hook"));

  it("without whsec_ is named, with a command that gives the libraries its bytes", async () => {
    const { home } = await useFleet({});
    const KEY = "0123abcd".repeat(10);
    const [warning] = about(await home.apply([secret("hook", { key: KEY }), plan("k3s"), signed]));
    expect(warning).not.toContain(KEY);
    expect(warning).toContain('echo "whsec_$(printf %s "$KEY" | openssl base64 -A)"');
    const sign = (verifier) => verifier.sign("id", new Date(0), "{}");
    expect(sign(new Webhook(`whsec_${btoa(KEY)}`))).toBe(sign(new Webhook(KEY, { format: "raw" })));
    expect(about(await home.apply([signed]))).toEqual([warning]);
  });

  it.each([
    [`whsec_${btoa("a good key")}\n`, []],
    ["whsec_YWJjZA", ["not padded"]],
    ["whsec_a-b_c!", ["not base64"]],
  ])("%j, applied by itself, gives %j", async (key, words) => {
    const { home } = await useFleet({});
    await home.apply([plan("k3s"), signed]);
    expect(about(await home.apply([secret("hook", { key })]))).toEqual(
      words.map((each) => expect.stringContaining(each)),
    );
  });
});
