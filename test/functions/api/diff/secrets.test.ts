import { describe, expect, it } from "vitest";
import { secretHash } from "../../../../shared/engine/plan-hash.ts";
import { secretContent, secretSchema } from "../../../../shared/model/secret.ts";
import { sealedIdsIn } from "../../../../shared/secrets/urls.ts";
import { MINUTE } from "../../../../shared/time/clock.ts";
import { cluster, NEW, plan, secret, upgrade } from "../../../support/documents.ts";
import { useFleet } from "../../../support/sandbox-fleet.ts";
import { applyWith, diffAs, everything, PRUNE } from "./roles.ts";

const channel = (word) => `https://me:${word}@releases.example.com/stable?token=${word}`;
const proxy = (word) => `http://me:${word}@proxy.example.com:3128`;
const DIGEST = { "upgrade.cattle.io/digest": "spec.channel" };
const RIGHT = "MARKright";

/** Has the word in a Secret, and in every kind of URL. */
function files(word: string, planSpec = {}, annotations: object = DIGEST) {
  const container = { image: "rancher/k3s-upgrade", envs: [{ name: "HTTPS_PROXY", value: proxy(word) }] };
  return [
    secret("key", { token: word, user: "MARKuser" }),
    plan(
      "k3s",
      { channel: channel(word), secrets: [{ name: "key" }], upgrade: container, ...planSpec },
      { annotations },
    ),
    upgrade("up", ["k3s"], {
      stages: [{ name: "all", approval: true }],
      checks: [{ name: "shop", http: { url: `https://shop.example.com/?key=${word}` } }],
      hooks: [{ name: "ticket", when: "beforeCluster", http: { url: `https://cmdb.example.com/?key=${word}` } }],
      notify: [{ webhook: `https://hooks.example.com/in?t=${word}` }],
    }),
  ];
}

async function setUp(documents = files(RIGHT)) {
  const t = await useFleet();
  t.release(NEW, channel(RIGHT));
  await applyWith(t.home, documents, PRUNE);
  expect(await t.statusAfter(MINUTE)).toMatchObject({ reason: "ApprovalNeeded" });
  return t;
}

describe.each(["viewer", "operator"] as const)("the diff of a %s", (role) => {
  it("is empty for unchanged files, lists what it has not compared, and is the same for a wrong guess", async () => {
    const { home } = await setUp();
    const reply = await diffAs(role, home, files(RIGHT), PRUNE);
    expect(reply).toMatchObject({ items: [], problems: [] });
    expect(reply.notCompared.map(({ name, paths }) => [name, ...paths.toSorted()])).toEqual([
      ["key", "data"],
      ["k3s", "spec.channel", "spec.upgrade.envs[0].value"],
      ["up", "spec.checks[0].http.url", "spec.hooks[0].http.url", "spec.notify[0].webhook"],
    ]);
    expect(await diffAs(role, home, files("wrong"), PRUNE)).toEqual(reply);
  });

  it("is the same for a stored URL's id and another, in a plain field", async () => {
    const { home } = await setUp();
    const [stored] = sealedIdsIn(await home.home.store.get({ partition: "plans", sort: "k3s" }));
    const guess = (id) => diffAs(role, home, files(RIGHT, {}, { ...DIGEST, guess: `x://(sealed-${id})` }));
    expect(await guess(stored)).toEqual(await guess("1".repeat(24)));
    expect(stored).toHaveLength(24);
  });

  it("masks a URL that stands in a script beside a sealed one", async () => {
    const { home } = await setUp();
    const script = `curl ${proxy("MARK1")} https://u:MA/RK2@example.com/b`;
    const { items } = await diffAs(role, home, files(RIGHT, { prepare: { image: "busybox", args: [script] } }));
    expect(JSON.stringify(items)).toMatch(/curl http:/);
    expect(JSON.stringify(items)).not.toMatch(/MARK|RK2/);
  });

  it("needs no --set for a Secret, which apply refuses without it", async () => {
    const { home } = await setUp();
    const unfilled = [secret("key", { token: "${TOKEN}", script: "echo ${HOME}" })];
    expect((await diffAs(role, home, unfilled)).problems).toEqual([]);
    await expect(home.apply(unfilled)).rejects.toThrow(
      /^Secret key has only a placeholder .* --set TOKEN=value[^\n]*$/,
    );
  });

  it("is the same for a right and a wrong guess beside other edits, and for a guess at a sealed id", async () => {
    const { home } = await setUp();
    const [id] = sealedIdsIn(JSON.parse(await everything(home)).filter(({ item }) => item?.key.partition === "plans"));
    const edit = { concurrency: 3 };
    const reply = await diffAs(role, home, files("wrong", edit));
    expect(reply.items).toMatchObject([{ name: "k3s", fields: [{ path: "spec.concurrency" }] }]);
    expect(await diffAs(role, home, files(RIGHT, edit))).toEqual(reply);
    const another = (word) => diffAs(role, home, [plan("new", { channel: channel(word) }), upgrade("new", ["new"])]);
    expect(await another(RIGHT)).toEqual(await another("wrong"));
    const sealed = (word) => `https://(sealed-${word})@releases.example.com/stable?(sealed-${word})`;
    const withId = (word) => diffAs(role, home, [plan("new", { channel: sealed(word) }), upgrade("new", ["new"])]);
    expect(await withId(id)).toEqual(await withId("f".repeat(24)));
  });
});

describe("a guess that is written where it gives the Plan the same hash", () => {
  async function effectsOf(home, role, documents) {
    return (await diffAs(role, home, documents)).items.flatMap(({ effects }) => effects);
  }
  async function expectOnlyAnAdminToTell(home, guess) {
    expect(await effectsOf(home, "admin", guess(RIGHT))).not.toEqual(await effectsOf(home, "admin", guess("wrong")));
    expect(await effectsOf(home, "viewer", guess(RIGHT))).toEqual(await effectsOf(home, "viewer", guess("wrong")));
  }

  it("tells a viewer nothing of a Secret", async () => {
    const { home } = await setUp(files(RIGHT, {}, {}));
    await expectOnlyAnAdminToTell(home, (word) => {
      const serviceAccountName = secretHash("key", secretContent(secretSchema.parse(files(word)[0])));
      return files(RIGHT, { secrets: undefined, serviceAccountName }, {});
    });
  });

  it("tells a viewer nothing of a URL", async () => {
    const { home } = await setUp();
    await expectOnlyAnAdminToTell(home, (word) =>
      files(RIGHT, {}, { "upgrade.cattle.io/digest": "metadata.annotations.guess", guess: channel(word) }),
    );
  });
});

it("shows an admin which keys and URLs change, and the rollout that follows", async () => {
  const { home } = await setUp();
  const [, ...others] = files(RIGHT);
  const { items, notCompared } = await diffAs("admin", home, [
    secret("key", { token: "MARKnew", more: "MARK" }),
    ...others,
  ]);
  expect(notCompared).toEqual([]);
  expect(items).toMatchObject([
    { kind: "Secret", effects: expect.arrayContaining([`Starts the new rollout up-2 (k3s ${NEW}).`]) },
  ]);
  expect(items[0].fields).toEqual([
    { path: "data.token", from: "(hidden)", to: "(hidden, new)" },
    { path: "data.user", from: "(hidden)" },
    { path: "data.more", to: "(hidden, new)" },
  ]);
  expect(
    (await diffAs("admin", home, files("MARKnew"))).items.find(({ kind }) => kind === "Plan").fields,
  ).toContainEqual({
    path: "spec.channel",
    from: "https://(hidden)@releases.example.com/stable?(hidden)",
    to: "https://(hidden, new)@releases.example.com/stable?(hidden, new)",
  });
});

it("shows no role a secret or a sealed id, whether created, changed or deleted, and nor does apply or its events", async () => {
  const t = await setUp();
  const noted = {
    ...cluster("edge"),
    metadata: { name: "edge", annotations: { wiki: "https://me:MARK@wiki.example.com" } },
  };
  const renamed = JSON.parse(JSON.stringify(files("MARKnew")).replaceAll(/"(k3s|up|key)"/g, '"$1-2"'));
  const before = await everything(t.home);
  const replies = [];
  for (const role of ["viewer", "admin"] as const)
    for (const documents of [[...files("MARKnew", { concurrency: 2 }), noted], renamed])
      replies.push(await diffAs(role, t.home, documents, PRUNE));
  expect(await everything(t.home)).toBe(before);
  expect(replies.map(({ items }) => items.length)).toEqual([2, 6, 4, 6]);
  replies.push(await t.home.apply(files("MARKnew")), await t.events());
  expect(JSON.stringify(replies)).not.toMatch(/MARK|sealed-|TUFSS/);
  expect(JSON.stringify(await t.events())).not.toContain("data.token");
});

it("takes what get has printed as unchanged, and refuses a (hidden) that stands for nothing, as apply does", async () => {
  const { home, api } = await setUp();
  const exported = [...(await api.listPlans({})).items, ...(await api.listUpgrades({})).items];
  const moved = [plan("k3s", { channel: "https://(hidden)@elsewhere.example.com/stable" })];
  for (const role of ["viewer", "admin"] as const) {
    expect(await diffAs(role, home, exported)).toMatchObject({ items: [], problems: [] });
    const { problems } = await diffAs(role, home, moved);
    await expect(home.apply(moved)).rejects.toMatchObject({ problems });
  }
});
