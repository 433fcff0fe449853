import { describe, expect, it } from "vitest";
import { hookSchema } from "../../../shared/model/hook.ts";
import { describeIssue } from "../../../shared/model/issues.ts";
import { parseMatcher } from "../../../shared/model/matchers.ts";
import { plan, secret, upgrade } from "../../support/documents.ts";
import { BEGIN, QUIET, SMOKE, useHooks } from "./hooks.ts";

const withMatchers = (...matchers: string[]) => ({ ...QUIET, silence: { ...QUIET.silence, matchers } });
const withJob = (fields: object) => ({ ...SMOKE, job: { ...SMOKE.job, ...fields } });

describe("a hook", () => {
  it.each([
    ['did you mean "silence"', { name: "a", silense: {} }],
    ["the fields here are name, when, http, job, silence", { name: "a", when: "afterCluster", lambda: {} }],
    ['did you mean "beforeCluster"', { ...BEGIN, when: "beforecluster" }],
    ["add when: beforeCluster", { ...BEGIN, when: undefined }],
    ["is not for a silence", { ...QUIET, when: "beforeCluster" }],
    ["keep only one", { ...BEGIN, ...SMOKE }],
    ["only $(CLUSTER), $(UPGRADE) and $(STAGE) are", { ...BEGIN, http: { url: "https://a.test/$(NODE)" } }],
    ["put credentials in a Secret", { ...BEGIN, http: { url: "https://me:pw@a.test/" } }],
    ["never copied to a cluster", { ...SMOKE, secret: "cmdb" }],
    ["has no privilege", withJob({ runAsUser: 0 })],
    ['unknown field "serviceAccountName"', withJob({ serviceAccountName: "system-upgrade" })],
    ["is not a matcher", withMatchers('cluster="a",team="b"')],
    ["is not a matcher", withMatchers('cluster=="a"')],
    ["is not a matcher", withMatchers("cluster=“a”")],
    ["write $(CLUSTER)", withMatchers('cluster="${CLUSTER}"')],
    ["write $(CLUSTER)", { ...BEGIN, http: { url: "https://a.test/$CLUSTER/begin" } }],
    ["give at most 1h", { ...QUIET, timeout: "8760h" }],
    ["would silence nearly every alert", withMatchers('alertname=~"[[:alpha:]]+"')],
    ["would silence nearly every alert", withMatchers('alertname=~"\\pL+"')],
    ["is not a regular expression", withMatchers('cluster=~"a)|(b"')],
    ["which is not filled here", withMatchers('cluster="$(cluster)"')],
    ...[[], ['cluster=""'], ['cluster=~".*"'], ['cluster=~"$(CLUSTER)|.+"'], ['severity!="page"', 'a!~"b"']].map(
      (matchers) => ["would silence nearly every alert", withMatchers(...matchers)],
    ),
  ])("is refused with: %s", (message, hook) => {
    const { error } = hookSchema.safeParse(hook, { error: describeIssue });
    expect(error?.issues.map((issue) => issue.message).join("\n")).toContain(message);
  });

  it.each(['a="b c"', "a=b c", ' a = "b c" '])("reads the matcher %s", (text) => {
    expect(parseMatcher(text)).toEqual({ name: "a", value: "b c", isEqual: true, isRegex: false });
  });

  it("is warned of if its silence names no cluster", async () => {
    const t = await useHooks();
    const warning = expect.stringContaining("also silences the others' alerts");
    expect((await t.apply([withMatchers("severity=critical")])).warnings).toContainEqual(warning);
    expect((await t.apply([QUIET])).warnings).not.toContainEqual(warning);
  });

  it("shares no Secret with a Plan, and has its signing key checked", async () => {
    const { home } = await useHooks();
    const up = upgrade("up", ["k3s"], { hooks: [{ ...BEGIN, secret: "cmdb" }] });
    const cmdb = secret("cmdb", { key: "plain" });
    await expect(home.apply([cmdb, plan("k3s", { secrets: [{ name: "cmdb" }] }), up])).rejects.toThrow(
      "which Plan k3s mounts",
    );
    expect((await home.apply([cmdb, plan("k3s"), up])).warnings).toContainEqual(
      expect.stringContaining("has a key without whsec_"),
    );
  });
});
