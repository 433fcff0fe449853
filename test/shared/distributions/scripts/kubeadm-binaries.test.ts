import * as fs from "node:fs";
import { describe, expect, test } from "vitest";
import {
  APPLY,
  createNode,
  NEW,
  NO_NODE,
  OLD,
  PROGRAMS,
  program,
  RECORD,
  RESTART,
  STATE,
  succeeds,
  UPGRADE_NODE,
} from "./kubeadm-node.ts";

const STEPS = [
  ["apply", "server", [APPLY], [NEW, OLD, OLD]],
  ["control-plane", "server", [UPGRADE_NODE], [NEW, OLD, OLD]],
  ["kubelet", "server", RESTART, [OLD, NEW, NEW]],
  ["kubelet", "worker", [UPGRADE_NODE, ...RESTART], [NEW, NEW, NEW]],
];

describe.skipIf(NO_NODE)("a kubeadm node that was installed from binaries", () => {
  test.each(STEPS)(
    "%s on a %s needs no mirror after a download, which changes nothing that runs",
    async (part, role, calls, versions) => {
      const node = await createNode({ role });
      const before = node.inUse();
      await succeeds(node.step("download"));
      expect(node.inUse()).toEqual(before);
      const pulls = role === "server" ? [`pull registry.test/kube-apiserver:${NEW}`] : [];
      expect(node.calls()).toEqual(pulls);
      node.mirror.files.clear();
      await succeeds(node.step(part));
      expect(node.calls()).toEqual([...pulls, ...calls]);
      expect(node.versions()).toEqual(versions);
    },
  );

  test.each(STEPS)(
    "%s on a %s needs no download, passes patches on, and leaves a record",
    async (part, role, calls, versions) => {
      const node = await createNode({ role });
      node.write("/etc/patches/etcd.yaml", "");
      await succeeds(node.step(part, { settings: { patches: "/etc/patches" }, env: { FLEETROLL_VERSION: "1.2.3" } }));
      expect(node.calls()).toEqual(calls.map((call) => call.replace(/^kubeadm.*/, "$& [--patches=/etc/patches]")));
      expect(node.versions()).toEqual(versions);
      expect(JSON.parse(node.read(RECORD))).toEqual({
        format: 1,
        fleetroll: "1.2.3",
        kubeadm: versions[0],
        step: part,
        finished: true,
        at: expect.stringMatching(/^\d{4}-.*Z$/),
      });
    },
  );

  test("a worker's kubelet is replaced only after kubeadm has succeeded", async () => {
    const node = await createNode({ role: "worker" });
    node.write(
      "/etc/kubeadm-does",
      "echo '  [ERROR Port]: in use'; echo 'To see the stack trace of this error'; exit 1",
    );
    expect(await node.step("kubelet")).toMatchObject({
      code: 1,
      lastLine: expect.stringContaining("kubeadm failed: [ERROR Port]: in use."),
    });
    expect(node.versions()).toEqual([NEW, OLD, OLD]);
    expect(node.calls()).toEqual([UPGRADE_NODE]);
    expect(JSON.parse(node.read(RECORD))).toMatchObject({ kubeadm: NEW, finished: false });
  });

  test("a preflight that fails without a label is reported by its cause", async () => {
    const node = await createNode();
    const said = [
      "[preflight] Some fatal errors occurred:",
      "failed to create new CRI runtime service: context deadline exceeded",
      "error: error execution phase preflight: preflight checks failed",
    ];
    node.write("/etc/kubeadm-does", `${said.map((line) => `echo '${line}'`).join("; ")}; exit 1`);
    expect(await node.step("apply")).toMatchObject({ code: 1, lastLine: expect.stringContaining(said[1]) });
  });

  test("a release candidate is allowed by its own flag", async () => {
    const node = await createNode();
    await succeeds(node.step("apply", { version: "v1.34.0-rc.1" }));
    expect(node.calls()).toEqual([`${APPLY.replaceAll(NEW, "v1.34.0-rc.1")} [--allow-release-candidate-upgrades]`]);
  });

  test("links into /opt/bin stay links, under a read-only /usr, and the download is dropped", async () => {
    const node = await createNode({ role: "worker", bin: "/opt/bin" });
    for (const name of PROGRAMS) fs.symlinkSync(`/opt/bin/${name}`, node.path(`/usr/bin/${name}`));
    node.write("/etc/kubelet.service", "ExecStart=/usr/bin/kubelet\n");
    await succeeds(node.step("kubelet", { readOnly: ["/usr"] }));
    expect(node.versions()).toEqual([NEW, NEW, NEW]);
    expect(fs.readlinkSync(node.path("/usr/bin/kubelet"))).toBe("/opt/bin/kubelet");
    expect(node.list(`${STATE}/cache`)).toEqual([]);
  });

  test("a node with neither kubectl nor curl is upgraded, and gets no kubectl", async () => {
    const node = await createNode({ fetcher: "wget" });
    fs.rmSync(node.path("/usr/bin/kubectl"));
    for (const part of ["download", "apply", "kubelet"]) await succeeds(node.step(part));
    expect(node.calls()).toEqual([`pull registry.test/kube-apiserver:${NEW}`, APPLY, ...RESTART]);
    expect(node.has("/usr/bin/kubectl")).toBe(false);
    expect(node.mirror.requests.join()).not.toContain("kubectl");
  });

  test("a download that was damaged on disk is fetched again", async () => {
    const node = await createNode({ role: "worker" });
    await succeeds(node.step("download"));
    node.write(`${STATE}/cache/${NEW}/kubelet`, `${program("kubelet", NEW)}# damaged`);
    await succeeds(node.step("kubelet"));
    expect(node.versions()).toEqual([NEW, NEW, NEW]);
  });

  test("the shell's characters in a value stay text", async () => {
    const node = await createNode();
    const text = "a'\"$(id>x)`id>x`;*\\&";
    node.write(`/etc/${text} b/etcd.yaml`, "");
    node.mirror.publish(`${text}/${NEW}`, "kubeadm", program("kubeadm", NEW));
    const env = {
      KUBEADM_PATCHES: `/etc/${text} b`,
      BINARIES_URL: `${node.mirror.url}/${text}`,
      FLEETROLL_VERSION: text,
    };
    await succeeds(node.step("apply", { env }));
    expect(node.calls()).toEqual([`${APPLY} [--patches=/etc/${text} b]`]);
    expect(JSON.parse(node.read(RECORD)).fleetroll).toBe("aidxidx");
    expect([node.has("/x"), node.has("/../x")]).toEqual([false, false]);
  });
});
