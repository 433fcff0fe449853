import * as fs from "node:fs";
import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { flagsFor, MANIFEST, NO_ETCD, PKI, podOf, restoredProof, startMember } from "./snapshot-etcd.ts";
import { bootNode, SNAPSHOTS } from "./snapshot-node.ts";

const LOCAL = "https://127.0.0.1:2379";
const ADVERTISED = "https://127.0.0.2:2379";
const asKubeadm = (pod) => stringify(pod, { indentSeq: false });

async function expectRestorable(node, url) {
  const result = await node.snapshot();
  expect(result).toMatchObject({ code: 0, output: expect.stringContaining(`Saving etcd from ${url} `) });
  expect(await restoredProof(node, result.path)).toBe("it was here");
  return result;
}

describe.skipIf(NO_ETCD)("a snapshot of kubeadm's etcd restores", () => {
  test.each([
    { layout: "localhost only", listen: LOCAL, url: LOCAL },
    { layout: "the advertised address only", listen: ADVERTISED, url: ADVERTISED },
    { layout: "both", listen: `${ADVERTISED},${LOCAL}`, url: LOCAL },
    { layout: "IPv6", listen: "https://[::1]:2379", url: "https://[::1]:2379" },
    { layout: "0.0.0.0 and another port", listen: "https://0.0.0.0:4001", url: "https://127.0.0.1:4001" },
    { layout: "[::]", listen: "https://[::]:2379", url: LOCAL },
  ])("when it listens on $layout", async ({ listen, url }) => {
    const node = await bootNode();
    const flags = flagsFor(listen);
    node.write(MANIFEST, asKubeadm(podOf(flags)));
    await startMember(node, { flags, url });
    await expectRestorable(node, url);
  });

  test("when the kubelet, the mounts and a link all lead elsewhere, and another etcd runs too", async () => {
    const node = await bootNode();
    const other = "https://127.0.0.1:2479";
    const stranger = { data: "/srv/other", image: "/run/other", value: "another's", peerPort: 2480 };
    await startMember(node, { flags: flagsFor(other), url: other, tools: [], ...stranger });
    node.standIn("/run/other/usr/local/bin/etcdctl", "echo ran >/stranger-ran");
    node.write(MANIFEST, asKubeadm(podOf(flagsFor(other), stranger)));

    const flags = flagsFor(LOCAL);
    await startMember(node, { flags, url: LOCAL, data: "/mnt/disk/etcd data", pki: "/srv/pki" });
    fs.symlinkSync("/mnt/disk", node.path("/data"));
    node.write("/srv/pods/store.json", JSON.stringify(podOf(flags, { data: "/data/etcd data", pki: "/srv/pki" })));
    node.write("/etc/kubelet.yaml", "staticPodPath: /etc/kubernetes/manifests\n");
    node.write("/etc/kubelet.d/10-pods.conf", 'staticPodPath: "/srv/pods" # moved\r\n');
    node.standIn("/usr/bin/kubelet", "echo up; read -r _");
    await node
      .startIn("/", ["/usr/bin/kubelet", "--config", "/etc/kubelet.yaml", "--config-dir=/etc/kubelet.d"])
      .says(/up/);

    await expectRestorable(node, LOCAL);
    expect(node.has("/stranger-ran")).toBe(false);
  });

  test("when a configuration file overrides the flags", async () => {
    const node = await bootNode();
    const url = "https://127.0.0.2:4001";
    const config = {
      "data-dir": "/var/lib/etcd/inner",
      "listen-client-urls": url,
      "advertise-client-urls": url,
      "listen-peer-urls": "http://127.0.0.1:2380",
      "heartbeat-interval": 10,
      "election-timeout": 50,
      "client-transport-security": {
        "cert-file": `${PKI}/server.crt`,
        "key-file": `${PKI}/server.key`,
        "trusted-ca-file": `${PKI}/ca.crt`,
        "client-cert-auth": true,
      },
      "peer-transport-security": { "trusted-ca-file": `${PKI}/ca.crt` },
    };
    node.write("/srv/etcd/config.yaml", stringify(config));
    const flags = [...flagsFor(LOCAL), "--config-file", "/var/lib/etcd/config.yaml"];
    node.write(MANIFEST, asKubeadm(podOf(flags, { data: "/srv/etcd" })));
    await startMember(node, { flags, url, data: "/srv/etcd" });
    await expectRestorable(node, url);
  });

  test("when only the node has etcdctl, and only the member has a certificate", async () => {
    const node = await bootNode();
    const flags = flagsFor(LOCAL);
    node.write(MANIFEST, asKubeadm(podOf(flags)));
    await startMember(node, { flags, url: LOCAL, tools: [] });
    fs.rmSync(node.path(`${PKI}/healthcheck-client.key`));
    expect(await node.snapshot()).toMatchObject({
      code: 65,
      lastLine: expect.stringMatching(/Install one on the node/),
    });
    node.install("etcdctl", "/opt/bin/etcdctl");
    expect((await expectRestorable(node, LOCAL)).output).toContain("with /opt/bin/etcdctl.");
  });
});

const BY_HAND = `---
# Edited by hand.
kind: Pod
metadata:
  annotations:
    note: |
      command:
      - --listen-client-urls=https://127.0.0.9:1
spec:
  initContainers:
    - {name: etcd-init, command: [etcd, "--data-dir=/wrong"]}
  containers:
    - name: sidecar
      command: [proxy, --listen-client-urls=https://127.0.0.9:2]
    - args:
        - --listen-client-urls   # the later one counts
        - 'https://127.0.0.2:2379'
        # - --listen-client-urls=https://127.0.0.9:3
        - >-
          --trusted-ca-file=${PKI}/ca.crt
      command: [ etcd, "--listen-client-urls=https://127.0.0.9:4,https://127.0.0.9:5",
        --cert-file, ${PKI}/server.crt ]
      env:
        - name: ETCD_DATA_DIR
          value: /var/lib/etcd
      name: "etcd"
      volumeMounts:
        - {mountPath: /var/lib/etcd/, name: lib, subPath: etcd}
        - {mountPath: /etc/kubernetes, name: wrong}
        - {mountPath: /etc/kubernetes/pki, name: pki}
        - {mountPath: /etc/kubernetes/pki/et, name: wrong}
  volumes:
    - {name: lib, hostPath: {path: /var/lib}}
    - {name: wrong, emptyDir: {}}
    - name: pki
      hostPath:
        path: /etc/kubernetes/pki
`;

describe.skipIf(NO_ETCD)("etcd's manifest", () => {
  test("is read however it is written", async () => {
    const node = await bootNode();
    const flags = flagsFor(ADVERTISED);
    await startMember(node, { flags, url: ADVERTISED });
    const pod = podOf(flags);
    const styles = [JSON.stringify(pod, null, "\t"), stringify(pod, { collectionStyle: "flow" })];
    for (const text of [...styles, BY_HAND, BY_HAND.replaceAll("\n", "\r\n")]) {
      node.write(MANIFEST, text);
      expect(await node.snapshot(), text).toMatchObject({ code: 0, output: expect.stringContaining(ADVERTISED) });
    }
  });

  const pod = podOf(flagsFor(LOCAL));
  test.each([
    [
      "is missing, as when etcd is external",
      undefined,
      65,
      /external, back it up yourself and set kubernetes.snapshot/,
    ],
    ["is cut short", JSON.stringify(pod).slice(0, -20), 65, /etcd.yaml cannot be read as YAML or JSON/],
    [
      "keeps the data in no hostPath",
      asKubeadm(pod).replace("name: etcd-data", "name: x"),
      65,
      /nothing of the node at/,
    ],
    ["has no process", asKubeadm(pod), 1, /No etcd is running on \/var\/lib\/etcd/],
  ])("says so if it %s", async (_, text, code, reason) => {
    const node = await bootNode();
    node.write("/etc/kubernetes/manifests/kube-apiserver.yaml", "spec:\n  containers:\n  - name: kube-apiserver\n");
    if (text) node.write(MANIFEST, text);
    expect(await node.snapshot()).toMatchObject({ code, lastLine: expect.stringMatching(reason) });
    expect(node.has(SNAPSHOTS)).toBe(false);
  });
});
