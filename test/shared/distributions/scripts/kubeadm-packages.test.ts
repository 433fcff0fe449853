import * as fs from "node:fs";
import { describe, expect, test } from "vitest";
import { createPackagedNode, repository } from "./kubeadm-managers.ts";
import { APPLY, NEW, NO_NODE, OLD, RESTART, STATE, succeeds, UPGRADE_NODE } from "./kubeadm-node.ts";

describe.skipIf(NO_NODE).each(["deb", "rpm"])("a kubeadm node that was installed from %s packages", (kind) => {
  test("takes them from the new minor's repository, and its own settings move only with the kubelet", async () => {
    const node = await createPackagedNode(kind);
    const before = node.inUse();
    await succeeds(node.step("download"));
    expect(node.inUse()).toEqual(before);
    await succeeds(node.step("apply"));
    expect(node.read(node.settings)).toBe(repository(kind, "v1.33"));
    await succeeds(node.step("kubelet"));
    expect(node.files()[node.settings]).toBe(`100600 ${repository(kind, "v1.34")}`);
    expect(node.calls()).toEqual([
      `pull registry.test/kube-apiserver:${NEW}`,
      "install kubeadm",
      APPLY,
      "install kubectl",
      "install kubelet",
      ...RESTART,
    ]);
    expect(node.versions()).toEqual([NEW, NEW, NEW]);
    expect(node.mirror.requests).toEqual([]);
  });

  test("needs no download first, and holds just what it held before", async () => {
    const node = await createPackagedNode(kind, "worker");
    await succeeds(node.step("kubelet"));
    expect(node.calls()).toEqual(["install kubeadm", UPGRADE_NODE, "install kubectl", "install kubelet", ...RESTART]);
    expect(node.list("/var/db/held")).toEqual(["kubeadm", "kubelet"]);
    if (kind === "rpm") expect(node.read("/var/db/held/kubelet")).toBe("1.34.3-1.1\n");
  });

  test("keeps its holds when an installation fails, and after the next try", async () => {
    const node = await createPackagedNode(kind);
    node.write("/etc/install-does", "echo 'E: Broken error'; exit 100");
    expect(await node.step("apply")).toMatchObject({ code: 1, lastLine: expect.stringContaining("(E: Broken error)") });
    expect(node.list("/var/db/held")).toEqual(["kubeadm", "kubelet"]);
    fs.rmSync(node.path("/etc/install-does"));
    await succeeds(node.step("apply"));
    expect(node.list("/var/db/held")).toEqual(["kubeadm", "kubelet"]);
    if (kind === "rpm") expect(node.read("/var/db/held/kubeadm")).toBe("1.34.3-1.1\n");
  });

  test("fetches a package again that was damaged on disk", async () => {
    const node = await createPackagedNode(kind, "worker");
    await succeeds(node.step("download"));
    const folder = `${STATE}/cache/${NEW}/kubelet`;
    fs.appendFileSync(node.path(`${folder}/${node.list(folder).find((name) => name.endsWith(kind))}`), "# damaged");
    await succeeds(node.step("kubelet"));
    expect(node.versions()).toEqual([NEW, NEW, NEW]);
  });

  test("refuses a version that its repository lacks", async () => {
    const node = await createPackagedNode(kind);
    const before = node.inUse();
    expect(await node.step("apply", { version: "v1.34.4" })).toMatchObject({
      code: 65,
      lastLine: expect.stringContaining("v1.34.4 does not exist in the node's package repository for 1.34"),
    });
    expect(node.inUse()).toEqual(before);
    expect(node.versions()).toEqual([OLD, OLD, OLD]);
  });
});

describe.skipIf(NO_NODE)("an rpm transaction that was killed before it erased the old packages", () => {
  test("is ended by the next run, for the program and for what came with it, and for nothing else", async () => {
    const node = await createPackagedNode("rpm");
    await succeeds(node.step("download"));
    node.write(`${STATE}/cache/${NEW}/kubeadm/cri-tools-1.34.0-1.1.x86_64.rpm`, "");
    node.write("/etc/install-does", "exit 137");
    expect(await node.step("apply")).toMatchObject({ code: 1 });
    fs.rmSync(node.path("/etc/install-does"));
    for (const name of ["cri-tools", "kernel"]) node.write(`/var/db/installed/${name}`, "1.34.0-1.1\n");
    for (const name of ["kubeadm", "cri-tools", "kernel"]) {
      node.write(`/var/db/twice/${name}-1.33.5-1.1.x86_64`, "1.33.5-1.1\n");
    }
    node.write("/run/calls", "");

    await succeeds(node.step("apply"));

    expect(node.calls()).toEqual([
      "rpm -e --noscripts --notriggers kubeadm-1.33.5-1.1.x86_64",
      "rpm -e --noscripts --notriggers cri-tools-1.33.5-1.1.x86_64",
      APPLY,
    ]);
    expect(node.list("/var/db/twice")).toEqual(["kernel-1.33.5-1.1.x86_64"]);
    expect(node.read("/var/db/held/kubeadm")).toBe("1.34.3-1.1\n");
  });
});
