import * as fs from "node:fs";
import { describe, expect, test } from "vitest";
import {
  apiServer,
  createNode,
  MANIFESTS,
  NEW,
  NO_NODE,
  OLD,
  program,
  RECORD,
  STATE,
  succeeds,
} from "./kubeadm-node.ts";

async function refuses(node, part, reason: string, step = {}) {
  const before = [node.inUse(), node.calls()];
  const result = await node.step(part, step);
  expect(result).toMatchObject({ code: 65, lastLine: expect.stringContaining(reason) });
  expect([node.inUse(), node.calls()]).toEqual(before);
  return result.output;
}

describe.skipIf(NO_NODE)("kubeadm's scripts refuse, and change nothing, for", () => {
  test.each([
    ["download", "kubelet"],
    ["apply", "kubeadm"],
    ["kubelet", "kubectl"],
  ])("a wrong checksum, in %s of %s", async (part, name) => {
    const node = await createNode({ role: part === "apply" ? "server" : "worker" });
    node.mirror.files.set(`/${NEW}/${name}`, `${program(name, NEW)}echo ran >>/run/calls`);
    await refuses(node, part, `${name} does not match its checksum`);
  });

  test("a wrong checksum of a file that was downloaded earlier, and of the mirror's", async () => {
    const node = await createNode({ role: "worker" });
    await succeeds(node.step("download"));
    const wrong = `${program("kubelet", NEW)}echo ran >>/run/calls`;
    node.write(`${STATE}/cache/${NEW}/kubelet`, wrong);
    node.mirror.files.set(`/${NEW}/kubelet`, wrong);
    await refuses(node, "kubelet", "kubelet does not match its checksum");
  });

  test("a mirror that has another version under that name", async () => {
    const node = await createNode();
    node.mirror.publish(NEW, "kubeadm", program("kubeadm", OLD));
    await refuses(node, "apply", `is not ${NEW}`);
  });

  test.each(["curl", "wget"])("a version that the mirror lacks, without showing its login (%s)", async (fetcher) => {
    const node = await createNode({ fetcher });
    const env = { BINARIES_URL: node.mirror.url.replace("//", "//user:secret@") };
    const output = await refuses(node, "download", `v1.34.99 does not exist at ${node.mirror.url}:`, {
      version: "v1.34.99",
      env,
    });
    expect(output).not.toContain("secret");
  });

  test("a read-only folder", async () => {
    await refuses(await createNode(), "download", "/usr/bin/kubeadm cannot be replaced", { readOnly: ["/usr"] });
  });

  test.each([
    ["apply", "v1.34.10"],
    ["control-plane", "v1.35.0-rc.1"],
    ["kubelet", "v1.35.0"],
  ])("a downgrade, in %s from %s", async (part, version) => {
    await refuses(await createNode({ version }), part, `is already ${version}, and ${NEW} would be a downgrade`);
  });

  test("a flag that the new kubelet rejects, unless it is in a comment", async () => {
    const node = await createNode({ role: "worker" });
    node.write("/etc/default/kubelet", "ARGS=--cloud-config=/etc/cloud.conf\n");
    await refuses(node, "download", "--cloud-config, which is in /etc/default/kubelet");
    node.write("/etc/default/kubelet", "# ARGS=--cloud-config=/etc/cloud.conf\n");
    await succeeds(node.step("download"));
  });

  test("cgroup v1, from 1.35", async () => {
    const node = await createNode({ role: "worker" });
    fs.mkdirSync(node.path("/sys/fs/cgroup/memory"), { recursive: true });
    await refuses(node, "download", "uses cgroup v1", { version: "v1.35.0" });
    await succeeds(node.step("download"));
  });

  test.each([
    [{ KUBERNETES_VERSION: `${NEW}; id` }, "no such version"],
    [{ KUBERNETES_VERSION: `${NEW}\n../..` }, "no such version"],
    [{ KUBEADM_PATCHES: "--force" }, "Write its whole path"],
    [{ KUBEADM_PATCHES: "/etc/none" }, "has no folder /etc/none"],
    [{ BINARIES_URL: "file:///no-mirror\noutput = /etc/x" }, "a space or a line break"],
  ])("the value %j", async (env, reason) => {
    await refuses(await createNode(), "apply", reason, { env });
  });

  test("a record of a newer format", async () => {
    const node = await createNode();
    node.write(RECORD, '{"format":2}');
    await refuses(node, "apply", "A newer fleetroll wrote");
    expect(node.read(RECORD)).toBe('{"format":2}');
  });
});

describe.skipIf(NO_NODE)("a control-plane node", () => {
  const urls = (...hosts) => hosts.map((host) => `https://${host}:2379`).join();
  const yaml = (listen, advertise) =>
    `command:\n- etcd\n- --advertise-client-urls=${advertise}\n- --listen-client-urls=${listen}\n`;
  const json = (listen, advertise) =>
    JSON.stringify({ args: ["--listen-client-urls", listen, "--advertise-client-urls", advertise] });
  const flow = (listen, advertise) =>
    `args: ["--listen-client-urls=${listen}", '--advertise-client-urls=${advertise}']\n`;

  test.each([
    ["both", yaml(urls("127.0.0.1", "192.0.2.7"), urls("192.0.2.7")), false],
    ["both, in IPv6", yaml(urls("[::1]", "[2001:db8::7]"), urls("[2001:db8::7]")), false],
    ["localhost only", yaml(urls("127.0.0.1"), urls("localhost")), true],
    ["its address only", json(urls("192.0.2.7"), urls("192.0.2.7")), true],
    ["all addresses", flow(urls("0.0.0.0"), urls("192.0.2.7")), true],
  ])("is upgraded when etcd listens on %s", async (_, manifest, warns) => {
    const node = await createNode();
    node.write(`${MANIFESTS}/etcd.yaml`, manifest);
    expect((await succeeds(node.step("apply"))).includes("kubeadm will reset that")).toBe(warns);
  });

  test.each([
    ["192.0.2.7", yaml(urls("127.0.0.1"), urls("192.0.2.7"))],
    ["[2001:db8::7]", json(urls("[::1]"), urls("[2001:db8::7]"))],
    ["etcd.test", flow(urls("127.0.0.1"), urls("etcd.test"))],
    [
      "192.0.2.8",
      `kubeadm.kubernetes.io/etcd.advertise-client-urls: ${urls("192.0.2.8")}\n${yaml(urls("127.0.0.1"), urls("127.0.0.1"))}`,
    ],
  ])("is refused when etcd does not listen at %s, which it advertises", async (address, manifest) => {
    const node = await createNode();
    node.write(`${MANIFESTS}/etcd.yaml`, manifest);
    await refuses(node, "download", `kubeadm will dial it at ${address}.`);
  });

  test("is refused when it has neither an API server's manifest nor a backup", async () => {
    const node = await createNode();
    fs.rmSync(node.path(`${MANIFESTS}/kube-apiserver.yaml`));
    await refuses(node, "apply", "has no kube-apiserver.yaml");
  });

  test.each([OLD, `${NEW}0`, `${NEW}-rc.1`, `${OLD}@sha256:abc`])(
    "does not count as done when kubeadm leaves its API server at %s",
    async (tag) => {
      const node = await createNode();
      node.write("/etc/kubeadm-does", `echo '${apiServer(tag)}' >${MANIFESTS}/kube-apiserver.yaml; exit`);
      expect(await node.step("control-plane")).toMatchObject({
        code: 65,
        lastLine: expect.stringContaining(`kube-apiserver:${tag}.`),
      });
    },
  );

  test.each([`:${NEW}-vendor.1`, `:${NEW}_vendor.1`, `:${NEW}@sha256:abc`, "@sha256:abc"])(
    "is done at kube-apiserver%s",
    async (end) => {
      const node = await createNode();
      node.write(
        "/etc/kubeadm-does",
        `echo 'image: registry.test:5000/kube-apiserver${end}' >${MANIFESTS}/kube-apiserver.yaml; exit`,
      );
      expect(await node.step("control-plane")).toMatchObject({ code: 0 });
    },
  );
});
