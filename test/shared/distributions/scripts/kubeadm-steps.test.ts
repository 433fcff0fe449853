import * as fs from "node:fs";
import { describe, expect, test } from "vitest";
import { createNode, MANIFESTS, NEW, NO_NODE, OLD, program, RECORD, STATE, succeeds } from "./kubeadm-node.ts";

describe.skipIf(NO_NODE)("kubeadm's steps", () => {
  test("keep one download for each minor ahead, and two of each of kubeadm's backups", async () => {
    const node = await createNode({ role: "worker" });
    for (const version of ["v1.32.0", "v1.34.1", "v1.35.1"]) node.write(`${STATE}/cache/${version}/kubelet`, "");
    for (const name of ["backup-etcd-1", "backup-etcd-2", "backup-etcd-3", "backup-manifests-1"]) {
      node.write(`/etc/kubernetes/tmp/kubeadm-${name}/file`, "");
      fs.utimesSync(node.path(`/etc/kubernetes/tmp/kubeadm-${name}`), 1, Number(name.at(-1)));
    }
    await succeeds(node.step("download"));
    expect(node.list(`${STATE}/cache`)).toEqual([NEW, "v1.35.1"]);
    await succeeds(node.step("kubelet"));
    expect(node.list(`${STATE}/cache`)).toEqual(["v1.35.1"]);
    expect(node.list("/etc/kubernetes/tmp").join(" ")).toBe(
      "kubeadm-backup-etcd-2 kubeadm-backup-etcd-3 kubeadm-backup-manifests-1",
    );
  });

  describe("and the kubelet's configuration", () => {
    const CONFIG = "/var/lib/kubelet/config.yaml";
    const COPY = `${STATE}/kubelet-config-before-${NEW}.yaml`;
    const STOCK = "clusterDNS:\n- 10.96.0.10\ncontainerRuntimeEndpoint: ''\nlogging: {}\nsyncFrequency: 0s\n";
    const WRITTEN =
      "clusterDNS:\n- 10.96.0.10\ncontainerRuntimeEndpoint: unix:///run/c.sock\nlogging:\n  verbosity: 0\n";
    const REWRITE = `printf %s '${WRITTEN}' >${CONFIG}`;

    test("keep a copy that has settings which kubeadm dropped, also over a failed try, and name them", async () => {
      const node = await createNode({ role: "worker" });
      const edited = `${STOCK}maxPods: 250\nstaticPodURLHeader:\n  Authorization: [hunter2]\n`;
      node.write(CONFIG, edited);
      node.write("/etc/kubeadm-does", `${REWRITE}; exit 1`);
      expect(await node.step("kubelet")).toMatchObject({ code: 1 });
      node.write("/etc/kubeadm-does", REWRITE);

      const output = await succeeds(node.step("kubelet"));

      expect(output).toContain(`: maxPods staticPodURLHeader. The old file is ${COPY}.`);
      expect(output).not.toContain("hunter2");
      expect(node.files()[COPY]).toBe(`100600 ${edited}`);
    });

    test("say and keep nothing where only comments, layout and unset fields differ", async () => {
      const node = await createNode();
      node.write(CONFIG, `# ours\n${STOCK.replace("- 10.96.0.10", '  - "10.96.0.10" # DNS')}`);
      node.write("/etc/kubeadm-does", REWRITE);
      expect(await succeeds(node.step("apply"))).not.toContain("warning");
      expect([node.read(CONFIG), node.has(COPY)]).toEqual([WRITTEN, false]);
    });
  });

  test("never write to the file of the running kubelet", async () => {
    const node = await createNode();
    fs.linkSync(node.path("/usr/bin/kubelet"), node.path("/run/kubelet"));
    await succeeds(node.step("kubelet"));
    expect(node.read("/run/kubelet")).toBe(program("kubelet", OLD));
  });

  test("record which kubeadm failed", async () => {
    const node = await createNode();
    node.write("/etc/kubeadm-does", "exit 1");
    expect(await node.step("apply")).toMatchObject({ code: 1 });
    expect(JSON.parse(node.read(RECORD))).toMatchObject({ step: "apply", kubeadm: NEW, finished: false });
  });

  test("may be tried again when the mirror is out of order", async () => {
    const node = await createNode();
    node.mirror.files.set(`/${NEW}/kubeadm`, 503);
    expect(await node.step("apply")).toMatchObject({ code: 1, lastLine: expect.stringContaining("503") });
    expect(node.versions()).toEqual([OLD, OLD, OLD]);
  });

  test("name an image that cannot be pulled, and pull none where the policy is Never", async () => {
    const node = await createNode();
    const image = `registry.test/kube-apiserver:${NEW}`;
    node.standIn("/usr/bin/crictl", 'echo "$5" >>/run/calls; echo FATAL no route; exit 1');
    expect(await node.step("download")).toMatchObject({
      code: 1,
      lastLine: expect.stringContaining(`Could not pull ${image} (FATAL no route)`),
    });
    node.write("/run/calls", "");
    fs.appendFileSync(node.path(`${MANIFESTS}/kube-apiserver.yaml`), "    imagePullPolicy: Never\n");
    expect(await node.step("download")).toMatchObject({
      code: 65,
      lastLine: expect.stringContaining(`${image} is not on the node`),
    });
    expect(node.calls()).toEqual(["inspecti"]);
  });

  test.each([
    ["the cluster's configuration", true, "imageRepository: own.test"],
    ["the manifest, without kubectl", false, 'imageRepository: "registry.test"'],
  ])("take the registry from %s", async (_, hasKubectl, line) => {
    const node = await createNode();
    node.standIn("/usr/bin/kubectl", `[ "$1" = version ] && echo ${NEW} || echo imageRepository: own.test`);
    if (!hasKubectl) fs.rmSync(node.path("/usr/bin/kubectl"));
    await succeeds(node.step("download"));
    expect(node.read(`${STATE}/cache/${NEW}/images.yaml`).split("\n")).toEqual(
      expect.arrayContaining([line, `kubernetesVersion: ${NEW}`]),
    );
  });
});
