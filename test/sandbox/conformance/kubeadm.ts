import { describe, expect, it } from "vitest";

const version = "v1.33.4";

export function kubeadmContract() {
  describe("kubeadm's traces", () => {
    it("are absent from another kind of cluster, whose servers have no static pods", async ({ world, read }) => {
      await world.addNodes({ name: "s1", labels: { "node-role.kubernetes.io/control-plane": "true" } });
      expect(await read({ kind: "kubeadmConfig" })).toBeNull();
      expect(await read({ kind: "components" })).toEqual([]);
    });

    it("are its configuration, and each server's static pods by name", async ({ world }) => {
      await world.initKubeadm({ version, servers: [{ name: "s2", down: "etcd" }, { name: "s1" }] });
      const client = world.connect();
      const onBoth = (name, tag) =>
        ["s1", "s2"].map((node) => ({
          pod: `${name}-${node}`,
          node,
          name,
          tag,
          down: name === "etcd" && node === "s2",
        }));

      expect(await client.read({ kind: "kubeadmConfig" })).toEqual({ version, externalEtcd: false });
      expect(await client.read({ kind: "components" })).toEqual([
        ...onBoth("etcd", "3.6.5-0"),
        ...onBoth("kube-apiserver", version),
        ...onBoth("kube-controller-manager", version),
        ...onBoth("kube-scheduler", version),
      ]);
    });

    it("name the tag that etcd is pinned to", async ({ world }) => {
      await world.initKubeadm({ version, servers: [{ name: "s1" }], pinnedEtcd: "3.5.16-0" });
      expect(await world.connect().read({ kind: "kubeadmConfig" })).toMatchObject({ pinnedEtcd: "3.5.16-0" });
    });

    it("show no edits by hand in any static pod, or in CoreDNS", async ({ world }) => {
      await world.initKubeadm({ version, servers: [{ name: "s1" }], externalEtcd: true });
      expect(await world.connect().read({ kind: "kubeadmEdits" })).toEqual({
        manifests: ["kube-apiserver", "kube-controller-manager", "kube-scheduler"].map((component) => ({
          ...{ node: "s1", component, flags: [], volumes: [], variables: [], knownMinor: true },
        })),
        coreDns: [],
      });
    });

    it("hold no etcd pod when etcd is external", async ({ world }) => {
      await world.initKubeadm({ version, servers: [{ name: "s1" }], externalEtcd: true });
      const client = world.connect();
      expect(await client.read({ kind: "kubeadmConfig" })).toEqual({ version, externalEtcd: true });
      const names = (await client.read({ kind: "components" })).map(({ name }) => name);
      expect(names).toEqual(["kube-apiserver", "kube-controller-manager", "kube-scheduler"]);
    });
  });

  describe("the signs of other tools", () => {
    it("include an API group, by its whole name", async ({ world, read }) => {
      const has = (name) => read({ kind: "apiGroup", name });
      await world.addVolume("default", "data", {});
      await world.until(() => has("storage.example.com"));
      expect([await has("example.com"), await has("config.openshift.io")]).toEqual([false, false]);
    });

    it("show on a node, without the annotations that they were read from", async ({ world, node }) => {
      const machine = "cluster.x-k8s.io/machine";
      const external = { externalDatastore: true };
      const cases = {
        talos: [{}, { osImage: "Talos (v1.11.2)" }],
        "cluster-api": [{ [machine]: "md-0-x7k2p" }, { ownerMarks: [machine] }],
        rke1: [{ "rke.cattle.io/internal-ip": "192.0.2.1" }, { ownerMarks: ["rke.cattle.io/internal-ip"] }],
        flag: [{ "k3s.io/node-args": '["server","--datastore-endpoint","********"]' }, external],
        variable: [{ "rke2.io/node-env": '{"RKE2_DATASTORE_ENDPOINT":"********"}' }, external],
        embedded: [{ "k3s.io/node-args": '["server","--datastore-cafile","/ca.crt"]', "k3s.io/node-env": "{}" }, {}],
      };
      for (const [name, [written, shows]] of Object.entries(cases)) {
        await world.addForeignNode(name, written, shows);
        const { osImage, ownerMarks, externalDatastore, annotations } = await node(name);
        expect({ osImage, ownerMarks, externalDatastore, annotations }, name).toEqual({ ...shows, annotations: {} });
      }
    });
  });
}
