import { describe, expect, it } from "vitest";
import { sendLastNotifications } from "../../../cli/watch/last-notifications.ts";
import { createHandlerContext } from "../../../runtime/embedded/pipeline.ts";
import { notificationSchema } from "../../../shared/model/notification.ts";
import { pruneUrls } from "../../../shared/state/prune.ts";
import { DAY, MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { CHANNEL, NEW, OS_IMAGE, plan, recipeUpgrade, secret, upgrade } from "../../support/documents.ts";
import { eventually } from "../../support/eventually.ts";
import { CANARY, FAILS, KILLS, useFleet } from "../../support/sandbox-fleet.ts";
import { HOOK, PAGER, SLACK, slackSecret, useReceivers } from "./receivers.ts";

const os = (version = "1") => plan("os", { version, ...OS_IMAGE });
const up = (spec = {}) => upgrade("up", ["os"], { notify: [PAGER, HOOK, SLACK], strategy: { retries: 0 }, ...spec });
const FAILED = "FleetrollClusterFailed edge JobFailed";

async function useWatched(fleet?: Record<string, Record<string, string>>) {
  const t = await useFleet(fleet);
  await t.home.apply([slackSecret()]);
  return { ...t, to: useReceivers(t) };
}

/** The one node of `edge` has failed, and would succeed next time. */
async function useFailure(spec = {}, more: object[] = []) {
  const t = await useWatched();
  const fault = t.clusters.edge.script(FAILS);
  await t.home.apply([os(), up(spec), ...more]);
  expect(await t.statusAfter(MINUTE)).toMatchObject({ phase: "Failed" });
  fault.remove();
  return t;
}

describe("a failed cluster", () => {
  it("is one alert and one message, for days after its rollout has ended", async () => {
    const { to, world, home } = await useFailure({
      notify: [
        { alertmanager: { ...PAGER.alertmanager, runbook: "https://wiki.example.com/r#$(REASON)" } },
        HOOK,
        HOOK,
        SLACK,
      ],
    });
    expect(to.firing()).toMatchObject([
      {
        annotations: {
          summary: "Cluster edge of rollout up-1 has failed (JobFailed)",
          description: expect.stringContaining("fleetroll retry up edge"),
          runbook_url: "https://wiki.example.com/r#jobfailed",
        },
        generatorURL: "http://127.0.0.1:7601/#/clusters/edge",
      },
    ]);
    expect(to.firing()[0].labels).toEqual({
      ...{ alertname: "FleetrollClusterFailed", upgrade: "up", cluster: "edge" },
      ...{ reason: "JobFailed", severity: "critical" },
    });

    for (const reason of ["a", "b", "c"]) {
      await home.api.pause({ upgrade: "up", reason });
      await home.api.resume({ upgrade: "up" });
      await world.runFor(7 * SECOND);
    }
    to.alertPosts = 0;
    await world.runFor(2 * MINUTE);
    expect(to.alertPosts, "one renewal each 30 s, however often it was woken").toBe(4);

    await home.stop();
    await world.runFor(2 * DAY);
    expect(to.paged()).toEqual([FAILED]);
    to.restartAlertmanager();
    await home.restart();
    await world.runFor(MINUTE);
    expect(to.paged()).toEqual([FAILED]);
    expect([to.told(), to.slack.length]).toEqual([["Failed edge"], 1]);
    expect(to.slack[0].text).toContain("Cluster edge has failed, which stops the rollout.");
  });

  it.each([
    ["a retry", (t) => t.api.retry({ upgrade: "up" }), "The cluster is now"],
    ["a skip", (t) => t.api.skip({ upgrade: "up", cluster: "edge" }), "The cluster is now Skipped"],
    ["an abort", (t) => t.api.abort({ upgrade: "up" }), "The rollout was aborted."],
    ["a newer rollout", (t) => t.home.apply([os("2")]), "Rollout up-2 has taken its place."],
    ["the Upgrade's deletion", (t) => t.api.delete({ kind: "upgrades", name: "up" }), "The Upgrade was deleted."],
    ["its own deletion", (t) => t.api.delete({ kind: "clusters", name: "edge" }), "The cluster was deleted."],
  ])("is resolved once by %s", async (route, end, words) => {
    const t = await useFailure();
    await end(t);
    await t.world.runFor(2 * MINUTE);
    // Without its cluster, the rollout is still stopped.
    const left = route === "its own deletion" ? ["FleetrollRolloutFailed JobFailed"] : [];
    expect([t.to.paged(), t.to.everPaged()]).toEqual([left, 1 + left.length]);
    expect(t.to.told()).toEqual(["Failed edge", "Resolved edge"]);
    expect(t.to.hooked[1].data).toMatchObject({ resolves: "Failed", reason: "JobFailed" });
    expect(t.to.slack.map(({ text }) => text)).toEqual([expect.any(String), expect.stringContaining(words)]);
  });

  it("is resolved by a rollback", async () => {
    const t = await useWatched();
    const fault = t.clusters.edge.script(FAILS);
    await t.home.apply([recipeUpgrade({ version: NEW }, { notify: [PAGER, HOOK], strategy: { retries: 0 } })]);
    await t.ended();
    expect(t.to.paged()).toEqual([FAILED]);
    fault.remove();
    await t.api.rollback({ upgrade: "up" });
    await t.world.runFor(MINUTE);
    expect([t.to.paged(), t.to.hooked[1].data.message]).toEqual([[], expect.stringContaining("up-2 rolls it back")]);
  });

  it("is resolved in an Alertmanager that was down at the time", async () => {
    const t = await useFailure();
    t.to.down.add("alerts.example.com");
    await t.api.retry({ upgrade: "up" });
    await t.world.runFor(2 * MINUTE);
    expect((await t.events("Warning")).map(({ message }) => message)).toEqual([
      "Could not send alerts to Alertmanager at alerts.example.com: alerts.example.com answered 503. It is tried again.",
    ]);
    t.to.down.clear();
    await t.world.runFor(MINUTE);
    expect([t.to.paged(), t.to.told()]).toEqual([[], ["Failed edge", "Resolved edge"]]);
  });

  it("moves to a new Alertmanager, and is resolved in the old one with the URL and login that it had", async () => {
    const old = { alertmanager: { url: "https://alerts.example.com/hunter2hunter2hunter2" }, secret: "login" };
    const t = await useFailure({ notify: [old, HOOK] }, [secret("login", { token: "t0ken" })]);
    expect(JSON.stringify(await t.api.listUpgrades({}))).not.toContain("hunter2");
    t.to.down.add("alerts.example.com");
    await t.home.apply([up({ notify: [{ alertmanager: { url: "https://new.example.com" } }, HOOK] })]);
    await t.world.runFor(MINUTE);
    await pruneUrls(createHandlerContext(t.home.home, t.home.outside));
    t.to.down.clear();
    await t.world.runFor(MINUTE);
    expect([t.to.paged(), t.to.paged("new.example.com"), t.to.told()]).toEqual([[], [FAILED], ["Failed edge"]]);
    expect([...t.to.logins]).toEqual(["/hunter2hunter2hunter2/api/v2/alerts Bearer t0ken", "/api/v2/alerts undefined"]);
  });

  it("is resolved for the others by a command's last notifications, while a removed Alertmanager hangs", async () => {
    const t = await useFailure({ notify: [{ alertmanager: { url: "https://gone.example.com" } }, PAGER, SLACK] });
    await t.home.stop();
    const { web } = t.home.outside;
    const { request } = web;
    let release: (value?: unknown) => void;
    const hung = new Promise((resolve) => (release = resolve));
    web.request = (url, sent) =>
      url.host.startsWith("gone.") ? hung.then(() => request(url, sent)) : request(url, sent);
    await t.home.apply([up({ notify: [PAGER, SLACK] })]);
    await t.api.abort({ upgrade: "up" });
    const sending = sendLastNotifications(t.home.home, t.home.outside, () => true);
    await eventually(() => expect([t.to.paged(), t.to.slack.length]).toEqual([[], 2]));
    release();
    await sending;
    expect(t.to.paged("gone.example.com")).toEqual([]);
  });

  it("reaches a receiver that is added later, and leaves it with the last receiver", async () => {
    const t = await useFailure({ notify: [] });
    await t.home.apply([up({ notify: [PAGER] })]);
    await t.world.runFor(5 * SECOND);
    expect(t.to.paged()).toEqual([FAILED]);
    await t.home.apply([up({ notify: [] })]);
    await t.world.runFor(MINUTE);
    expect([t.to.paged(), await t.events("Resolved")]).toEqual([[], []]);
  });

  it("is not paged again by a retry after an abort", async () => {
    const t = await useFailure();
    await t.api.abort({ upgrade: "up" });
    await t.world.runFor(5 * SECOND);
    await t.api.retry({ upgrade: "up" });
    await t.ended();
    expect([t.to.paged(), t.to.told()]).toEqual([[], ["Failed edge", "Resolved edge"]]);
  });

  it("stays failed in newer rollouts that cannot reach it, and one that it stops says so", async () => {
    const t = await useWatched();
    t.clusters.edge.script(KILLS);
    const quick = (version, spec = {}) => plan("os", { version, ...OS_IMAGE, jobActiveDeadlineSecs: 60, ...spec });
    await t.home.apply([quick("1"), up({ strategy: { retries: 0, verifyTimeout: "1m" } })]);
    await t.ended();
    await t.home.apply([quick("1", { serviceAccountName: "another" })]);
    expect(await t.statusAfter(2 * MINUTE)).toMatchObject({ rollout: "up-2", phase: "Failed" });
    await t.home.apply([quick("2")]);
    expect(await t.statusAfter(32 * MINUTE)).toMatchObject({ rollout: "up-3", reason: "Unreachable" });
    expect(t.to.paged()).toEqual(["FleetrollClusterFailed edge LostDuringUpgrade"]);
    expect(t.to.told()).toEqual(["Failed edge", "Failed up-2", "Stalled edge"]);
  });

  it("is followed by the rollout's own message, and no Resolved, if several use up maxFailures", async () => {
    const t = await useWatched({ edge: {}, other: {} });
    for (const cluster of t.all()) cluster.script(FAILS);
    await t.home.apply([os(), up({ stages: [{ name: "all", maxFailures: 1 }] })]);
    await t.world.runFor(2 * MINUTE);
    expect([t.to.everPaged(), t.to.told().sort()]).toEqual([2, ["Failed edge", "Failed other", "Failed up-1"]]);
  });

  it("is followed by the rollout's own message if an edit makes it one too many", async () => {
    const t = await useWatched({ edge: {}, other: {} });
    t.clusters.edge.script(FAILS);
    t.clusters.other.setAccess("unreachable");
    for (const maxFailures of [1, 0]) {
      await t.home.apply([os(), up({ stages: [{ name: "all", maxFailures }] })]);
      await t.world.runFor(MINUTE);
    }
    expect(t.to.told()).toEqual(["Failed edge", "Failed up-1"]);
  });

  it("is not reported again as the stall of its stage, until it is skipped and the stage still waits", async () => {
    const t = await useWatched({ edge: { ring: "canary" }, other: {} });
    t.clusters.edge.script(FAILS);
    await t.home.apply([os(), up({ stages: [{ ...CANARY, maxFailures: 1 }, { name: "rest" }] })]);
    expect(await t.statusAfter(37 * MINUTE)).toMatchObject({ reason: "NothingVerified" });
    expect([t.to.paged(), t.to.told()]).toEqual([[FAILED], ["Failed edge"]]);
    await t.api.skip({ upgrade: "up", cluster: "edge" });
    await t.world.runFor(MINUTE);
    expect(t.to.paged()).toEqual(["FleetrollUpgradeStalled NothingVerified"]);
    expect(t.to.told().sort()).toEqual(["Failed edge", "Resolved edge", "Stalled up-1"]);
  });
});

describe("a stall", () => {
  it("changes its labels with its reason, and is Resolved only when it is over", async () => {
    const t = await useWatched();
    t.clusters.edge.setAccess("unreachable");
    await t.home.apply([os(), up()]);
    await t.world.runFor(29 * MINUTE);
    expect(t.to.paged()).toEqual([]);
    await t.world.runFor(2 * MINUTE);
    expect(t.to.paged()).toEqual(["FleetrollClusterStalled edge Unreachable"]);
    t.clusters.edge.setAccess("unauthorized");
    await t.world.runFor(15 * MINUTE);
    expect([t.to.paged(), t.to.told()]).toEqual([["FleetrollClusterStalled edge Unauthorized"], ["Stalled edge"]]);
    t.clusters.edge.setAccess("open");
    await t.ended();
    await t.world.runFor(MINUTE);
    expect([t.to.paged(), t.to.told()]).toEqual([[], ["Stalled edge", "Resolved edge"]]);
  });

  it("outlasts its window, until the next one shows that it is over", async () => {
    const t = await useWatched();
    t.to.down.add("shop.example.com");
    const checks = [{ name: "shop", http: { url: "https://shop.example.com" } }];
    const windows = [
      { start: "12:00", duration: "35m" },
      { start: "12:45", duration: "1h" },
    ];
    await t.home.apply([os(), up({ checks, windows })]);
    expect(await t.statusAfter(40 * MINUTE)).toMatchObject({ reason: "OutsideWindow" });
    expect([t.to.paged(), t.to.told()]).toEqual([["FleetrollClusterStalled edge CheckFailed"], ["Stalled edge"]]);
    t.to.down.clear();
    await t.world.runFor(7 * MINUTE);
    expect([t.to.paged(), t.to.told()]).toEqual([[], ["Stalled edge", "Resolved edge"]]);
  });

  it("of a stage lasts until that is skipped", async () => {
    const t = await useWatched();
    await t.home.apply([os(), up({ stages: [CANARY, { name: "rest" }] })]);
    await t.world.runFor(36 * MINUTE);
    expect(t.to.firing()).toMatchObject([
      { labels: { reason: "NothingVerified", stage: "canary", severity: "warning" } },
    ]);
    await t.api.skip({ upgrade: "up", stage: "canary" });
    await t.world.runFor(MINUTE);
    expect([t.to.paged(), t.to.told()]).toEqual([[], ["Stalled up-1", "Resolved up-1"]]);
  });

  it("of a channel lasts until that answers", async () => {
    const t = await useWatched();
    await t.home.apply([plan("os", { version: undefined, channel: CHANNEL, ...OS_IMAGE }), up()]);
    await t.world.runFor(31 * MINUTE);
    expect(t.to.paged()).toEqual(["FleetrollUpgradeStalled ChannelUnavailable"]);
    t.release("2");
    await t.world.runFor(16 * MINUTE);
    expect([t.to.paged(), t.to.told()]).toEqual([[], ["Stalled up", "Resolved up"]]);
  });
});

it("has an alert in each Upgrade for a credential until that is renewed, and one message for each receiver", async () => {
  const t = await useWatched();
  function renew(days: number) {
    const claims = Buffer.from(JSON.stringify({ exp: (t.world.timeline.now() + days * DAY) / SECOND }));
    const credential = { ...t.world.fleet.credentialOf("edge"), token: `head.${claims.toString("base64url")}.sig` };
    return t.api.importCluster({ name: "edge", credential });
  }
  const notify = [{ webhook: HOOK.webhook }];
  await t.home.apply([os(), up({ notify: [...notify, PAGER] }), upgrade("other", ["os"], { notify })]);
  await renew(10);
  await t.world.runFor(MINUTE);
  expect(t.to.paged()).toEqual(["FleetrollCredentialExpiring edge CredentialExpiring"]);
  await t.home.apply([upgrade("other", ["os"], { notify: [...notify, PAGER] })]);
  await t.world.runFor(MINUTE);
  expect(t.to.firing().map(({ labels }) => labels.upgrade)).toEqual(["up", "other"]);
  await renew(300);
  await t.world.runFor(MINUTE);
  expect([t.to.paged(), t.to.told()]).toEqual([[], ["CredentialExpiring edge"]]);
});

it("pages for a rollout that has failed with no cluster at fault", async () => {
  const t = await useWatched();
  await t.home.apply([plan("os", { version: "1", ...OS_IMAGE, nodeSelector: { matchLabels: { no: "node" } } }), up()]);
  await t.world.runFor(MINUTE);
  expect([t.to.paged(), t.to.told()]).toEqual([["FleetrollRolloutFailed NoNodesSelected"], ["Failed up-1"]]);
  await t.api.abort({ upgrade: "up" });
  await t.world.runFor(MINUTE);
  expect([t.to.paged(), t.to.told()]).toEqual([[], ["Failed up-1", "Resolved up-1"]]);
});

it("has an alert for an approval only where that is asked for", async () => {
  const t = await useWatched();
  const asking = { alertmanager: { url: "https://chat.example.com" }, events: ["ApprovalNeeded"] };
  await t.home.apply([os(), up({ stages: [{ name: "all", approval: true }], notify: [PAGER, asking, HOOK] })]);
  await t.world.runFor(MINUTE);
  expect([t.to.paged(), t.to.paged("chat.example.com")]).toEqual([[], ["FleetrollApprovalNeeded ApprovalNeeded"]]);
  await t.api.approve({ upgrade: "up", stage: "all" });
  await t.world.runFor(MINUTE);
  expect([t.to.paged("chat.example.com"), t.to.told()]).toEqual([[], []]);
});

it.each([
  [{ ...PAGER, events: ["Failed", "Started"] }, "cannot be an alert"],
  [{ alertmanager: { url: "https://alerts.example.com/api/v2/alerts" } }, "give only the base URL"],
  [{ alertmanager: { url: "https://me:pw@alerts.example.com" } }, "put credentials in a Secret"],
  [{ alertmanager: { ...PAGER.alertmanager, runbook: "https://example.com/$(CLUSTER)" } }, "only $(REASON) is"],
])("refuses %j", (target, words) => {
  expect(notificationSchema.safeParse(target).error?.issues).toMatchObject([
    { message: expect.stringContaining(words) },
  ]);
});

describe("notify test", () => {
  it("says how each receiver took it, is on record, and pages for two minutes", async () => {
    const t = await useWatched();
    await t.home.apply([os(), up()]);
    t.to.down.add("slack.example.com");
    const reply = await t.api.testNotifications({ upgrade: "up", reason: "new rota" });
    expect(reply.items).toEqual([
      { kind: "alertmanager", receiver: "Alertmanager at alerts.example.com", delivered: true },
      { kind: "webhook", receiver: "the webhook at hooks.example.com", delivered: true },
      { kind: "slack", receiver: "Slack (Secret slack)", delivered: false, problem: "slack.example.com answered 503" },
    ]);
    expect(await t.events("Test")).toMatchObject([{ by: "tester", note: "new rota", message: reply.message }]);
    expect([t.to.paged(), t.to.told()]).toEqual([["FleetrollTest Test"], ["Test up"]]);
    t.to.down.clear();
    await t.world.runFor(2 * MINUTE);
    expect([t.to.paged(), t.to.slack]).toEqual([[], []]);
  });

  it("does not pass with no receiver", async () => {
    const t = await useWatched();
    await t.home.apply([os(), up({ notify: [] })]);
    await expect(t.api.testNotifications({ upgrade: "up" })).rejects.toThrow("has no receiver to test");
  });
});
