// k3s, RKE2 and the kubelet are copies of sh that wait, and rpm is a script.
import * as fs from "node:fs";
import { describe, expect, test } from "vitest";
import { bootNode, NO_NODE } from "./snapshot-node.ts";

const TOLERANT = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nfailCgroupV1: false\n";
const CONFIG = "/etc/rancher/k3s/config.yaml";
const DROP_INS = "/var/lib/rancher/k3s/agent/etc/kubelet.conf.d";
const FLAG = 'kubelet-arg:\n  - "fail-cgroupv1=false"\n';

async function nodeWith(files: Record<string, string>, ...processes: string[][]) {
  const node = await bootNode();
  fs.mkdirSync(node.path("/sys/fs/cgroup/memory"), { recursive: true });
  for (const [path, text] of Object.entries(files)) node.write(path, text);
  node.write("/waits", "echo up; read -r _");
  for (const [program, ...flags] of processes) {
    node.install("dash", program);
    await node.startIn("/", [program, "/waits", ...flags]).says(/up/);
  }
  return node;
}

describe.skipIf(NO_NODE)("the inspection of cgroups", () => {
  const PULL = { part: "image", distribution: "k3s", version: "v1.35.1+k3s1", checks: ["cgroups"] };

  test.each([
    ["cgroup v2", { "/sys/fs/cgroup/cgroup.controllers": "cpu memory" }],
    ["a drop-in of the kubelet", { [`${DROP_INS}/50-own.conf`]: TOLERANT }],
    ["a flag", { [CONFIG]: FLAG }],
    ["a flag that a drop-in adds to", { [CONFIG]: FLAG, [`${CONFIG}.d/a.yaml`]: "kubelet-arg+: [v=2]" }],
    ["a file that a flag names", { [CONFIG]: "kubelet-arg: --config=/kubelet.yaml", "/kubelet.yaml": TOLERANT }],
    ["a folder that a flag names", { [CONFIG]: "kubelet-arg: [config-dir=/own]", "/own/a/b.conf": TOLERANT }],
    ["another data-dir", { [CONFIG]: "data-dir: /srv", "/srv/agent/etc/kubelet.conf.d/a.conf": TOLERANT }],
  ])("passes %s", async (_name, files) => {
    expect(await (await nodeWith(files)).run(PULL)).toMatchObject({ code: 0, output: "" });
  });

  test.each([
    ["no setting", {}],
    ["a comment", { [`${DROP_INS}/a.conf`]: "# failCgroupV1: false\n" }],
    ["a file that the kubelet does not read", { [`${DROP_INS}/a.yaml`]: TOLERANT }],
    ["an edit of the file that k3s writes anew", { [`${DROP_INS}/00-k3s-defaults.conf`]: TOLERANT }],
    ["a later drop-in", { [`${DROP_INS}/a.conf`]: TOLERANT, [`${DROP_INS}/b.conf`]: "failCgroupV1: true" }],
    ["a flag that a drop-in replaces", { [CONFIG]: FLAG, [`${CONFIG}.d/a.yaml`]: "kubelet-arg: [v=2]" }],
  ])("refuses cgroup v1 with %s", async (_name, files) => {
    const { code, lastLine } = await (await nodeWith(files)).run(PULL);

    expect(code).toBe(65);
    expect(lastLine).toMatch(/cgroup v1.*unified_cgroup_hierarchy=1.*failCgroupV1: false/);
    expect(lastLine).toContain(DROP_INS);
  });

  test.each([
    ["k3s", ["/my data/data/1a2b/bin/k3s", "agent"]],
    ["rke2", ["/my data/bin/kubelet", "--config-dir=/my data/agent/etc/kubelet.conf.d"]],
  ])("finds the data folder of a running %s", async (distribution, process) => {
    const node = await nodeWith({ "/my data/agent/etc/kubelet.conf.d/a.conf": TOLERANT }, process);

    expect(await node.run({ ...PULL, distribution })).toMatchObject({ code: 0 });
  });

  test("in an upgrade container comes first, and leaves no shell for the upgrade to mistake for k3s", async () => {
    const node = await nodeWith({});
    const upgrade = 'echo "upgrade.sh $*"; grep -ls "[h]as_cgroup_v1" /proc/[0-9]*/cmdline; exit 7';
    node.standIn("/../bin/upgrade.sh", upgrade);

    expect(await node.run({ ...PULL, part: "node" })).toMatchObject({
      code: 65,
      output: expect.not.stringContaining("upgrade.sh"),
    });
    node.write(CONFIG, FLAG);
    expect(await node.run({ ...PULL, part: "node" })).toMatchObject({ code: 7, output: "upgrade.sh upgrade\n" });
  });
});

describe.skipIf(NO_NODE)("the inspection of RKE2's package", () => {
  const PULL = { part: "image", distribution: "rke2", version: "v1.34.3+rke2r1", checks: ["package"] };
  const RPM = `for file; do :; done
    [ "$file" = /usr/bin/rke2 ] && printf rke2-common || { echo "file $file is not owned by any package"; exit 1; }`;

  async function inspect(files: Record<string, string>, program = "/usr/bin/rke2") {
    const node = await nodeWith(files, [program, "agent"]);
    node.standIn("/usr/bin/rpm", RPM);
    return node.run(PULL);
  }

  test("refuses one that an update could put back, with the remedy", async () => {
    const result = await inspect({ "/etc/dnf/dnf.conf": "[main]\n#exclude=rke2-*\nexclude=kernel* rke2-selinux\n" });

    expect(result).toMatchObject({ code: 65, lastLine: expect.stringMatching(/rpm rke2-common.*exclude=/) });
    expect(result.lastLine.length).toBeLessThan(400);
  });

  test.each([
    ["/etc/dnf/dnf.conf", "[main]\nexclude=kernel*, rke2-common, rke2-server\n"],
    ["/etc/yum.conf", "[main]\nexcludepkgs = rke2-*"],
    ["/etc/dnf/plugins/versionlock.list", "rke2-common-0:1.33.4~rke2r1-0.el9.*\n"],
    ["/etc/zypp/locks", "type: package\nsolvable_name: rke2-common\n"],
  ])("passes one that %s holds", async (path, text) => {
    expect(await inspect({ [path]: text })).toMatchObject({ code: 0 });
  });

  test("passes a program from the tarball, with or without rpm on the node", async () => {
    expect(await inspect({}, "/usr/local/bin/rke2")).toMatchObject({ code: 0 });
    expect(await (await nodeWith({}, ["/usr/bin/rke2"])).run(PULL)).toMatchObject({ code: 0, output: "" });
  });
});
