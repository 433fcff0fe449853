import * as fs from "node:fs";
import { describe, expect, test } from "vitest";
import { halfByDay, NIGHTLY } from "../../../support/nightly.ts";
import { repository } from "./kubeadm-managers.ts";
import { apiServer, MANIFESTS, NEW, NO_NODE, OLD, PROGRAMS, STATE, succeeds } from "./kubeadm-node.ts";
import { CONFIG, kubeadmNode, rancherNode, SAVED } from "./revert-node.ts";

const PREPARE = { step: "prepare" };
const RESTARTED = `restart Kubernetes ${OLD}`;

describe.skipIf(NO_NODE)("a rollback of kubeadm", () => {
  test.each(halfByDay(["binary", "deb", "rpm"], 1))(
    "returns a worker from %s files to its saved version, offline",
    async (kind) => {
      const node = await kubeadmNode({ kind });
      await succeeds(node.arm());
      await succeeds(node.job({}));
      fs.rmSync(node.path("/srv"), { recursive: true });
      const [before, sums] = [node.inUse(), node.read(`${SAVED}/sums`)];
      await succeeds(node.rollBack(PREPARE));
      expect(node.inUse()).toEqual(before);
      node.write("/run/calls", "");

      await succeeds(node.rollBack());
      await succeeds(node.rollBack());

      expect([node.outcome(), ...node.versions(), node.read(CONFIG)]).toEqual([
        "disarmed",
        OLD,
        OLD,
        OLD,
        "maxPods: 1\n",
      ]);
      expect(node.calls().filter((call) => !call.startsWith("install"))).toEqual([RESTARTED]);
      expect(node.read(`${SAVED}/sums`)).toBe(sums);
      if (kind !== "binary") expect(node.read("/var/db/installed/kubelet")).toBe("1.33.5-1.1\n");
    },
  );

  test.each(halfByDay(["binary", "rpm", "deb"], 1))(
    "fetches %s files when the copy is damaged, and runs no kubeadm",
    async (kind) => {
      const node = await kubeadmNode({ kind });
      for (const name of PROGRAMS) node.mirror.publish(OLD, name);
      await succeeds(node.arm());
      await succeeds(node.job({}));
      fs.appendFileSync(node.path(`${SAVED}/files/usr/bin/kubelet`), "damage");
      expect(await succeeds(node.rollBack(PREPARE))).toContain("is damaged");
      node.mirror.files.clear();
      node.write("/run/calls", "");

      await succeeds(node.rollBack());

      expect([...node.versions(), node.read(CONFIG)]).toEqual([OLD, OLD, OLD, "maxPods: 2\n"]);
      expect(node.calls().filter((call) => !call.startsWith("install"))).toEqual([RESTARTED]);
      if (kind === "binary") return;
      expect(node.read(node.settings)).toBe(repository(kind, "v1.33"));
      expect(node.list("/var/db/held")).toEqual(["kubeadm", "kubelet"]);
    },
  );

  test.each(halfByDay([true, false], 0))(
    "returns a server's patch with the old kubeadm (saved: %s)",
    async (isSaved) => {
      const node = await kubeadmNode({ role: "server" });
      const version = "v1.33.6";
      for (const name of PROGRAMS)
        for (const each of isSaved ? [version] : [version, OLD]) node.mirror.publish(each, name);
      await succeeds(node.job({ part: "apply", version, env: { REVERT: String(isSaved) } }));
      await succeeds(node.job({ version }));
      node.write("/run/calls", "");

      for (const step of [{ part: "apply", ...PREPARE }, { part: "apply" }, {}]) await succeeds(node.rollBack(step));

      expect(node.calls()).toEqual([
        `pull registry.test/kube-apiserver:${OLD}`,
        `kubeadm ${OLD} [upgrade] [apply] [${OLD}] [--yes] [--etcd-upgrade=false] [--ignore-preflight-errors=CreateJob,ControlPlaneNodesReady]`,
        RESTARTED,
      ]);
      expect(node.versions()).toEqual([OLD, OLD, OLD]);
      expect(node.read(`${MANIFESTS}/kube-apiserver.yaml`)).toBe(apiServer(OLD));
      expect(node.list("/usr/bin").join()).not.toContain(".fleetroll");
    },
  );

  test("refuses to take a control plane to another minor", async () => {
    const node = await kubeadmNode({ role: "server" });
    await succeeds(node.job({ part: "apply" }));
    expect(await node.rollBack({ part: "apply" })).toMatchObject({
      code: 65,
      lastLine: expect.stringContaining("Restore the snapshot"),
    });
    expect(node.versions()).toEqual([NEW, OLD, OLD]);
  });
});

describe.skipIf(NO_NODE).each(NIGHTLY ? ["k3s", "rke2"] : ["rke2"])("a rollback of %s", (distribution) => {
  test("uses the saved program, disarms the timer, and restarts once", async () => {
    const node = rancherNode({ distribution });
    await succeeds(node.arm());
    await node.story("install new; start");
    await succeeds(node.rollBack(PREPARE));
    expect(node.installed()).toBe("new");
    // The version is read from the variable of the pod contract.
    await succeeds(node.rollBack({ env: { KUBERNETES_VERSION: node.versions.new } }));
    await succeeds(node.rollBack());
    expect([node.outcome(), node.installed(), ...node.list(STATE)]).toEqual(["disarmed", "old", "saved"]);
    expect(node.calls()).toEqual([expect.stringContaining(node.versions.old)]);
  });

  test("without systemd ends the main process, which its supervisor starts again", async () => {
    const node = rancherNode({ distribution });
    fs.rmSync(node.path("/run/systemd"), { recursive: true });
    expect(await node.arm()).toMatchObject({ code: 69 });
    await node.story("install new");
    node.install("bash");
    node.install("dash", `/opt/${distribution}`);
    node.write("/agent", "echo >&7; read -r _ <&6");
    const edit = (script: string) => `mkfifo /tmp/up /tmp/never; exec 7<>/tmp/up 6<>/tmp/never
      chroot /host /usr/bin/bash -c 'exec -a ${node.program} /opt/${distribution} agent' & main=$!; read -r _ <&7
      (${script}); kill -9 $main 2>/dev/null; wait $main; echo "ended $?"`;
    expect(await node.rollBack({ edit })).toMatchObject({ lastLine: "ended 143" });
    expect(node.installed()).toBe("old");
  });

  test("takes another version out of its image, and refuses without one or with a wrong one", async () => {
    const node = rancherNode({ distribution, role: "server" });
    await node.story("install new");
    for (const step of [PREPARE, {}]) {
      expect(await node.rollBack(step)).toMatchObject({ code: 65, lastLine: expect.stringContaining("Retry") });
    }
    node.write(`../opt/${distribution}`, node.read("/srv/other"));
    expect(await node.rollBack(PREPARE)).toMatchObject({
      code: 65,
      lastLine: expect.stringContaining("Fix the image"),
    });
    node.write(`../opt/${distribution}`, node.read("/srv/old"));
    await succeeds(node.rollBack(PREPARE));
    fs.rmSync(node.path("../opt"), { recursive: true });
    expect(node.installed()).toBe("new");

    await succeeds(node.rollBack());

    expect([node.installed(), ...node.list(STATE), ...node.list("/usr/local/bin")]).toEqual([
      "old",
      "curl",
      distribution,
    ]);
    expect(node.calls()).toEqual([expect.stringContaining(node.versions.old)]);
  });
});
