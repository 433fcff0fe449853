import { describe, expect, test } from "vitest";
import { readRunInput } from "../../../cli/run-input.ts";
import { fileOf, first, PLAN, refusal, SECRET, UPGRADE } from "./files.ts";

/** `kubernetes` is on line 6. */
function upgradeWith(kubernetes, rest = "") {
  return UPGRADE.replace("plans: [agents]", `kubernetes: ${kubernetes}\n  ${rest}`);
}

describe("an Upgrade's kubernetes", () => {
  test.each([
    ["{}", /needs one of channel, version/],
    ["{channel: stable, version: v1.34.3}", /keep only one/],
    ["{version: 1.34.3}", /write v1\.34\.3$/],
    ["{version: 1.30}", /"1\.30" names no patch.*channel v1\.30$/],
    ["{version: v1.34}", /names no patch/],
    ["{version: stable}", /write channel: stable/],
    ["{version: v1.34.3+k3s}", /not a Kubernetes version/],
    ["{version: v1.34.3-eks-1}", /not a Kubernetes version/],
    ["{version: [v1.34.3]}", /must be text like v1\.34\.3, or a map/],
    ["{version: {}}", /is empty/],
    ["{version: {k3s: 1.34}}", /version\.k3s: "1\.34" names no patch/],
    ["{version: {k3s: [a]}}", /k3s: must be text/],
    ["{version: {k3: v1.34.3}}", /did you mean "k3s"/],
    ["{version: {rke2: v1.34.3+k3s1}}", /a release of k3s; write v1\.34\.3\+rke2r1/],
    [`{version: "\${V}"}`, /--set V/],
    ["{channel: stabel}", /did you mean "stable"/],
    ["{channel: 1.30}", /write v1\.30$/],
    ["{channel: v1.34.3}", /write version: v1\.34\.3/],
    ["{channel: 'example.com/stable?token=hunter2'}", /channel: is not a channel; write/],
    ["{channel: stable, via: []}", /via: is empty/],
    ["{channel: stable, via: [1.32]}", /via\[0\]: "1\.32" names no patch/],
    ["{channel: stable, via: [v1.31.1, v1.33.1, v1.32.1]}", /^[^\n]*via\[2\].*oldest first$/],
    ["{channel: stable, via: [v1.31.1, v1.33.1]}", /via\[1\].*skips v1\.32/],
    ["{channel: stable, via: [v1.32.1, v1.32.2+k3s1]}", /via\[1\].*same minor/],
    ["{version: v1.34.3, via: [v1.32.1]}", /via\[0\].*skips v1\.33/],
    ["{version: v1.34.3, via: [v1.33.1, v1.34.1]}", /via\[1\].*not below/],
    ["{version: {k3s: v1.34.3, kubeadm: v1.35.0}, via: [v1.33.1]}", /skips v1\.34/],
    ["{channel: stable, registry: 'https://r.example.com'}", /is not a registry/],
    ["{channel: stable, registry: 'me:hunter2@r.example.com'}", /is not a registry/],
    ["{channel: stable, image: 'Busy Box'}", /is not an image/],
    ["{channel: stable, binaries: 'https://me:hunter2@example.com'}", /holds a login/],
    ["{channel: stable, binaries: 'https://example.com?token=hunter2'}", /has a \?/],
    ["{channel: stable, binaries: example.com}", /is not a URL/],
    ["{channel: stable, patches: patches}", /not an absolute path/],
  ])("%s is refused", async (kubernetes, words) => {
    const { message } = await refusal(upgradeWith(kubernetes));
    expect(message).toMatch(/in\.yaml:6: Upgrade nightly: spec\.kubernetes/);
    expect(message).toMatch(words);
    expect(message).not.toContain("hunter2");
  });

  test.each([
    ["schedule: {cron: '0 2 * * *', repeat: true}", /repeat: is for Plans/],
    ["strategy: {workers: {drain: {timeot: 5m}}}", /did you mean "timeout"/],
    ["strategy: {workers: {drain: {force: maybe}}}", /force: must be true or false/],
    ["strategy: {workers: {drain: {timeout: 300}}}", /write 300s/],
    ["strategy: {servers: {drain: 5m}}", /must be true, false, or a map/],
  ])("is refused beside %s", async (rest, words) => {
    const { message } = await refusal(upgradeWith("{channel: stable}", rest));
    expect(message).toContain("in.yaml:7: ");
    expect(message).toMatch(words);
  });

  test("is read in both forms of its fields", async () => {
    const kubernetes = "{version: {k3s: v1.34.3, rke2: v1.34.3-rc1+rke2r2}, via: [v1.33.5+k3s1, v1.33.7+rke2r3]}";
    const strategy = "strategy: {servers: {drain: no}, workers: {concurrency: 2, drain: {gracePeriod: 5, force: yes}}}";
    expect((await first(upgradeWith(kubernetes, strategy))).spec).toMatchObject({
      kubernetes: { version: { k3s: "v1.34.3", rke2: "v1.34.3-rc1+rke2r2" } },
      strategy: { servers: { drain: false }, workers: { concurrency: 2, drain: { gracePeriod: 5, force: true } } },
    });
  });
});

describe("--to", () => {
  const work = (to, content) =>
    readRunInput({ to, set: [], ignore: [], file: content === undefined ? [] : [fileOf(content)] });

  test.each([
    ["v1.34.3", { version: "v1.34.3" }],
    ["1.34.3+k3s2", { version: "v1.34.3+k3s2" }],
    ["1.30", { channel: "v1.30" }],
    ["stable", { channel: "stable" }],
    ["https://example.com/stable.txt", { channel: "https://example.com/stable.txt" }],
  ])("%s makes the Upgrade run", async (to, kubernetes) => {
    const [{ metadata, spec }] = (await work(to)).resources;
    expect({ metadata, spec }).toEqual({ metadata: { name: "run" }, spec: { clusters: {}, kubernetes } });
  });

  test("replaces the target of a file's Upgrade, and keeps the rest", async () => {
    const { resources } = await work("v1.34.3", `${SECRET}---\n${upgradeWith("{channel: stable, snapshot: false}")}`);
    expect(resources.map(({ metadata }) => metadata.name)).toEqual(["script", "nightly"]);
    expect(resources[1].spec.kubernetes).toEqual({ version: "v1.34.3", snapshot: false });
  });

  const builtIn = upgradeWith("{channel: stable, via: [v1.32.1]}");
  test.each([
    [undefined, undefined, /give --to VERSION/],
    ["", undefined, /^--to: is not a channel/],
    ["stabel", undefined, /^--to: .*did you mean "stable"/],
    ["v1.34.x", undefined, /^--to: .*not a Kubernetes version/],
    ["stable", PLAN, /in\.yaml:1: Plan agents cannot go with --to/],
    ["stable", UPGRADE, /Upgrade nightly cannot go with --to/],
    ["stable", `${builtIn}\n---\n${builtIn.replace("nightly", "other")}`, /Upgrade other is a second Upgrade/],
    ["v1.34.3", builtIn, /in\.yaml:6: .*via\[0\]: with this --to, .*skips v1\.33/],
  ])("%s is refused (%#)", (to, content, words) => expect(work(to, content)).rejects.toThrow(words));
});
