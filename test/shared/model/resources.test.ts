import { describe, expect, test } from "vitest";
import { isKubernetesUpgrade, planSchema } from "../../../shared/model/plan.ts";
import { resourceSchema } from "../../../shared/model/resource.ts";
import { secretContent, secretSchema } from "../../../shared/model/secret.ts";
import { upgradeSchema } from "../../../shared/model/upgrade.ts";
import { redactResource } from "../../../shared/secrets/urls.ts";
import { anUpgrade, aPlan, aSecret, complaintsAbout, fullCluster, fullPlan, fullUpgrade } from "./samples.ts";

test.each([aPlan(), fullPlan, anUpgrade(), fullUpgrade, fullCluster, aSecret({ stringData: { a: "b" } })])(
  "a $kind is parsed with nothing added, lost or respelt",
  (resource) => expect(resourceSchema.parse(resource)).toEqual(resource),
);

test.each([aPlan(), anUpgrade(), aSecret()])("what a server adds to a $kind is dropped", (resource) => {
  const annotations = { "kubectl.kubernetes.io/last-applied-configuration": "{}" };
  const exported = { ...resource, metadata: { ...resource.metadata, uid: "1", annotations }, status: { applying: [] } };
  expect(resourceSchema.parse(exported)).toEqual(resource);
});

describe("a Plan", () => {
  test.each([undefined, ""])("with the namespace %j is in system-upgrade", (namespace) => {
    expect(planSchema.parse(aPlan({}, { namespace })).metadata.namespace).toBe("system-upgrade");
  });

  test("follows its channel when its version is empty", () => {
    expect(
      planSchema.parse(aPlan({ version: "", channel: "https://example.com/stable" })).spec.version,
    ).toBeUndefined();
  });

  test.each([
    { concurrency: 0 },
    { drain: { timeout: 0 } },
    { drain: { timeout: 1e9 } },
    { version: "v1.34.3-rc3-rke2r1" },
  ])("may have %j", (spec) => expect(complaintsAbout(aPlan(spec))).toBe(""));

  test.each([
    [{ concurrency: undefined }, /^spec.concurrency: .*no node would ever start/],
    [{ concurrency: -1 }, /at least 0/],
    [{ nodeSelector: undefined }, /^spec.nodeSelector: .*\{\} for every node/],
    [{ nodeSelector: { matchLabel: { a: "b" } } }, /did you mean "matchLabels"/],
    [{ nodeSelector: { matchLabels: { "a/b/c": "d" } } }, /not a valid key/],
    [{ nodeSelector: { matchExpressions: [{ key: "a", operator: "In" }] } }, /at least one value/],
    [{ nodeSelector: { matchExpressions: [{ key: "a", operator: "Exists", values: ["b"] }] } }, /takes no values/],
    [{ version: undefined }, /a version or a channel/],
    [{ version: "a b" }, /label value/],
    [{ version: "1.33.5+k3s1" }, /write v1\.33\.5\+k3s1/],
    [{ version: "v1.33" }, /not a Kubernetes version/],
    [{ channel: "stable" }, /not a URL/],
    [{ drain: { timeout: 999_999_999 } }, /nanoseconds/],
    [{ drain: { timeout: "1d" } }, /no unit above h/],
    [{ drain: { deleteLocalData: true, deleteEmptydirData: true } }, /keep only one/],
    [{ postCompleteDelay: "-1m" }, /not a duration/],
    [{ postCompleteLabels: { a: "too-long-$(LATEST_HASH)" } }, /label value/],
    [{ secrets: [{ name: "a", defaultMode: 755 }] }, /0755/],
    [{ window: { days: ["sat"], startTime: "1:00" } }, /endTime: is missing/],
    [{ upgrade: { image: "rancher/k3s-upgrade:v1.33.5+k3s1" } }, /"-" for "\+"/],
    [{ prepare: { image: "a", volumes: [{ name: "x", source: "/x", destination: "/x" }] } }, /upgrade's volumes/],
  ])("is refused with %j", (spec, words) => expect(complaintsAbout(aPlan(spec))).toMatch(words));

  test("needs a name that fits in its node label's key", () => {
    expect(complaintsAbout(aPlan({}, { name: "a".repeat(63) }))).toBe("");
    expect(complaintsAbout(aPlan({}, { name: "a".repeat(64) }))).toContain("at most 63");
  });

  test.each([
    ["mirror.example.com:5000/rancher/rke2-upgrade:v1", undefined, true],
    ["rancher/k3s-upgrade", "false", false],
    ["example/my-k3s-upgrade", undefined, false],
    ["busybox", "true", true],
  ])("with image %s and annotation %s: Kubernetes upgrade is %s", (image, marked, expected) => {
    const annotations = marked && { "fleetroll/kubernetes": marked };
    expect(isKubernetesUpgrade(planSchema.parse(aPlan({ upgrade: { image } }, { annotations })))).toBe(expected);
  });
});

describe("an Upgrade", () => {
  const http = { url: "https://example.com" };

  test.each([
    [{ clusters: undefined }, /\{\} for every cluster/],
    [{ plans: [] }, /at least one Plan/],
    [{ plans: ["a", "a"] }, /plans\[1\]: .*twice/],
    [{ window: [] }, /did you mean "windows"/],
    [{ kubernetes: { channel: "stable" } }, /kubernetes: cannot be combined with plans/],
    [{ plans: undefined }, /add kubernetes: \{channel: stable\}, os: \{\}, or plans/],
    [{ ignore: ["RemovedApiInUs"] }, /did you mean "RemovedApiInUse"/],
    [{ ignore: ["JobFailed"] }, /those that can are .*RemovedApiInUse/],
    [{ ignore: ["VersionSkew"] }, /VersionSkew cannot be overridden/],
    [{ ignore: ["NodeNotReady"] }, /NodeNotReady cannot be overridden/],
    [{ strategy: { workers: {} } }, /workers: is for kubernetes and os/],
    [{ strategy: { servers: {} } }, /servers: is for kubernetes and os/],
    [{ poll: "999ms" }, /at least 1s/],
    [{ schedule: { cron: "0 25 * * *" } }, /not a cron expression/],
    [{ schedule: {} }, /needs one of cron, at/],
    [{ schedule: { at: "2027-01-09T02:00:00" } }, /not an instant/],
    [{ windows: [{ days: [], start: "1:00", duration: "1h" }] }, /never open/],
    [{ freezes: [{ from: "2027-02-30", to: "2027-03-05" }] }, /YYYY-MM-DD/],
    [{ freezes: [{ from: "2027-03-05", to: "2027-03-04" }] }, /before from/],
    [{ freezes: [{ from: "2027-03-05", to: "2027-03-06T00:00:00Z" }] }, /both/],
    [{ os: {} }, /os: cannot be combined with plans/],
    [{ plans: undefined, os: { updates: "none", reboot: "never" } }, /leaves nothing to do/],
    [{ plans: undefined, os: { reboot: "ifrequired" } }, /did you mean "ifRequired"/],
    [{ plans: undefined, os: { exclude: ["linux-*", "a; reboot"] } }, /exclude.*1.*is not a package's name/],
    [{ plans: undefined, os: { exclude: ["-y"] } }, /is not a package's name/],
    [{ plans: undefined, kubernetes: { channel: "stable", revert: { after: 10 } } }, /revert: after/],
    [{ plans: undefined, kubernetes: { channel: "stable", revert: "no" } }, /true, false, or a map/],
    [{ stages: [{ name: "a" }, { name: "a" }] }, /twice/],
    [{ stages: [{ name: "a", concurrency: 0 }] }, /from 1/],
    [{ stages: [{ name: "a", maxFailures: "101%" }] }, /not an amount/],
    [{ checks: [{ name: "a" }] }, /needs one of prometheus, http, resource/],
    [
      {
        checks: [
          { name: "a", http },
          { name: "a", http },
        ],
      },
      /twice/,
    ],
    [{ notify: [{ slack: { secret: "a" }, events: ["Faild"] }] }, /did you mean "Failed"/],
    [{ notify: [{ webhook: "https://me:hunter2@example.com" }] }, /^(?!.*hunter2).*in a Secret/],
  ])("is refused with %j", (spec, words) => expect(complaintsAbout(anUpgrade(spec))).toMatch(words));

  test.each([
    ["2027-01-09 02:00:00Z", "2027-01-09T02:00:00Z"],
    ["2027-01-09T02:00:00+0530", "2027-01-09T02:00:00+05:30"],
    ["2027-01-09 02:00:00 -05", "2027-01-09T02:00:00-05:00"],
  ])("takes the instant %s as %s", (at, standard) => {
    expect(upgradeSchema.parse(anUpgrade({ schedule: { at } })).spec.schedule.at).toBe(standard);
  });
});

describe("a Secret", () => {
  test("has its stringData folded over its data", () => {
    const secret = secretSchema.parse(aSecret({ data: { b: "b2xk", a: "dHJ1\nZQo=" }, stringData: { b: "é" } }));
    expect(JSON.stringify(secretContent(secret))).toBe('{"type":"Opaque","data":{"a":"dHJ1ZQo=","b":"w6k="}}');
  });

  test("prints the same however it was written, and cannot be applied from that", () => {
    const printed = redactResource(secretSchema.parse(aSecret({ stringData: { a: "true\n" } })));
    expect(redactResource(secretSchema.parse(aSecret({ type: "Opaque", data: { a: "dHJ1ZQo=" } })))).toEqual(printed);
    expect(printed).toEqual(aSecret({ type: "Opaque", data: { a: "(hidden)" } }));
    expect(complaintsAbout(printed)).toContain("was hidden");
  });
});

test("a channel is printed without its login and its query", () => {
  const printed = redactResource(planSchema.parse(aPlan({ channel: "https://me:hunter@2@example.com/a@b?t=1#x" })));
  expect(printed.spec.channel).toBe("https://(hidden)@example.com/a@b?(hidden)");
});
