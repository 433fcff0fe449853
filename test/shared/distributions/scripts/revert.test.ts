import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { describe, expect, test } from "vitest";
import { findBinary } from "../../../support/binaries.ts";
import { halfByDay } from "../../../support/nightly.ts";
import { repository } from "./kubeadm-managers.ts";
import { apiServer, MANIFESTS, NEW, NO_NODE, OLD, program, STATE, succeeds } from "./kubeadm-node.ts";
import { CONFIG, DATA, FAKE, kubeadmNode, rancherNode, SAVED, UNITS, withSnapshot } from "./revert-node.ts";
import { lacks } from "./root.ts";

const FAILS = "each 6 crash";

describe.skipIf(NO_NODE)("a revert", () => {
  test.each(halfByDay(["binary", "rpm", "deb"], 1))("leaves a kubeadm worker from %s files as it was", async (kind) => {
    const node = await kubeadmNode({ kind, gnu: kind !== "binary" });
    const inUse = () => node.inUse().filter(([name]) => !name.startsWith(FAKE));
    const before = inUse();
    await succeeds(node.arm());
    await succeeds(node.job({}));
    node.write(`${STATE}/cache/${NEW}/kubelet`, "");
    expect(node.read(CONFIG)).toBe("maxPods: 2\n");

    await node.story(FAILS);

    expect(node.outcome()).toBe("reverted");
    expect(inUse()).toEqual(before);
    expect(node.calls().at(-1)).toBe(`restart Kubernetes ${OLD}`);
    expect(node.list(`${STATE}/cache`)).toEqual([]);
  });

  test.each(halfByDay(["deb", "rpm"], 0))(
    "falls back to files without the old %s, and the node can still move",
    async (kind) => {
      const node = await kubeadmNode({ kind });
      fs.rmSync(node.path("/srv/v1.33"), { recursive: true });
      expect(await succeeds(node.arm())).toContain("is not saved, only its file");
      await succeeds(node.job({}));
      await node.story(FAILS);
      expect(node.versions()).toEqual([OLD, OLD, OLD]);
      expect(node.read(node.settings)).toBe(repository(kind, "v1.33"));

      await succeeds(node.arm({ run: { id: "run-2" } }));
      await succeeds(node.job({ run: { id: "run-2" } }));
      expect(node.versions()).toEqual([NEW, NEW, NEW]);
      await succeeds(node.rollBack());
      expect(node.versions()).toEqual([OLD, OLD, OLD]);
      expect(node.list("/var/db/held")).toEqual(["kubeadm", "kubelet"]);
    },
  );

  test("points k3s at its old CNI plugins again", async () => {
    const node = rancherNode();
    const link = (build: string) => {
      node.write(`${DATA}/data/${build}/bin/cni`, build);
      fs.mkdirSync(node.path(`${DATA}/data/cni`), { recursive: true });
      fs.rmSync(node.path(`${DATA}/data/cni/bridge`), { force: true });
      fs.symlinkSync(`${DATA}/data/${build}/bin/cni`, node.path(`${DATA}/data/cni/bridge`));
    };
    link("old");
    await succeeds(node.arm());
    link("new");
    await node.story(`install new; ${FAILS}`);
    expect(fs.readlinkSync(node.path(`${DATA}/data/cni/bridge`))).toBe(`${DATA}/data/old/bin/cni`);
  });

  test("works on a disk that the release has filled", async () => {
    const node = rancherNode();
    await succeeds(node.arm());
    const small = `cp -a /host${STATE} /tmp/kept; mount -t tmpfs -o size=8m none /host${STATE}; cp -a /tmp/kept/. /host${STATE}`;
    const output = await node.story(`${small}; cat /dev/zero >/host${STATE}/junk; install new; ${FAILS}`);
    expect(node.installed(), output).toBe("old");
  });

  test("goes on when the package database is locked", async () => {
    const node = await kubeadmNode({ kind: "deb" });
    await succeeds(node.arm());
    await succeeds(node.job({}));
    node.write("/etc/database-locked", "");
    expect(await node.story(FAILS)).toContain("only the file of kubelet");
    expect([node.outcome(), ...node.versions()]).toEqual(["reverted", OLD, OLD, OLD]);
  });

  test("on a kubeadm server takes only the kubelet back, with the configuration from before apply", async () => {
    const node = await kubeadmNode({ role: "server" });
    await succeeds(node.job({ part: "apply" }));
    await succeeds(node.arm());
    await succeeds(node.job({}));
    await node.story(FAILS);
    expect(node.versions()).toEqual([NEW, OLD, NEW]);
    expect(node.read(CONFIG)).toBe("maxPods: 1\n");
    expect(node.read(`${MANIFESTS}/kube-apiserver.yaml`)).toBe(apiServer(NEW));
    expect(node.read(`${SAVED}/manifests/kube-apiserver.yaml`)).toBe(apiServer(OLD));
  });

  test("keeps the service's last lines without credentials, and the guard tells them to that run only", async () => {
    const node = await kubeadmNode();
    const secrets = `https://me:hunter2@host/ K10abc::server:hunter2 abcdef.hunter2hunter2xx --token hunter2 "password":"hunter2" Bearer hunter2 K3S_TOKEN=hunter2`;
    await succeeds(node.arm());
    expect(await node.job({ reports: true })).toMatchObject({ code: 0, output: "" });
    await node.story(`install new; each 5 crash; crash '  bad: ${secrets}'; tick`);

    const report = await node.job({ reports: true });
    expect(report).toMatchObject({ code: 66, lastLine: "kubelet.service: Failed with result 'exit-code'." });
    expect(report.output.trimEnd().split("\n")).toHaveLength(20);
    expect(report.output).toContain("\n  bad: https://***@host/ ");
    expect(report.output).not.toContain("hunter2");
    expect(await node.job({})).toMatchObject({ code: 66, output: report.output });
    await succeeds(node.arm());
    expect([node.outcome(), ...node.versions()]).toEqual(["reverted", OLD, OLD, OLD]);

    expect(await node.job({ reports: true, run: { id: "run-2" } })).toMatchObject({ code: 0, output: "" });
    await succeeds(node.arm({ run: { id: "run-2" } }));
    expect(node.has(`${STATE}/reverted`)).toBe(false);
  });

  test("ends RKE2's kubelet and containerd, and no pod", async () => {
    const node = rancherNode({ distribution: "rke2", role: "server" });
    await succeeds(node.arm());
    const group = "/host/sys/fs/cgroup/system.slice/rke2-server.service";
    const output = await node.story(`mkdir -p ${group}; mkfifo /tmp/up /tmp/never; exec 7<>/tmp/up 6<>/tmp/never
      for name in kubelet containerd containerd-shim; do
        (printf $name >/proc/self/comm; echo >&7; read -r _ <&6) & echo $! >>${group}/cgroup.procs; read -r _ <&7
      done
      install new; ${FAILS}
      for pid in $(cat ${group}/cgroup.procs); do kill -9 $pid 2>/dev/null; wait $pid; echo "ended $?"; done`);
    expect(output.match(/ended \d+/g)).toEqual(["ended 143", "ended 143", "ended 137"]);
    expect(node.installed()).toBe("old");
  });

  test("restores the SQLite database from just before, and keeps the newer one aside", async () => {
    const node = rancherNode({ role: "server" });
    await succeeds(node.arm(withSnapshot(node, "sqlite")));
    const saved = node.read(`${DATA}/server/db/state.db`);
    node.write(`${DATA}/server/db/state.db`, "newer");
    await node.story(`install new; ${FAILS}`);
    expect(node.read(`${DATA}/server/db/state.db`)).toBe(saved);
    expect(node.read(`${DATA}/server/db.before-revert/state.db`)).toBe("newer");
    expect(node.calls()).toEqual(["stop", "killall", expect.stringContaining(node.versions.old)]);
  });

  test("restores etcd with the old program and the service's flags", async () => {
    const node = rancherNode({ role: "server" });
    await succeeds(node.arm(withSnapshot(node, "etcd")));
    expect(node.read(`${STATE}/revert/restore.service`)).toContain("\nEnvironmentFile=-/etc/k.env\n");
    node.write("/etc/reset-does", "echo 'has been reset, restart without --cluster-reset flag now'; exit 1");
    await node.story(`install new; ${FAILS}`);
    expect(node.calls()).toEqual([
      "stop",
      "killall",
      `old [server] [--node-label=a b] [--cluster-reset] [--cluster-reset-restore-path=${DATA}/snapshot] [--etcd-s3=false] [--server=]`,
      "stop",
      "killall",
      expect.stringContaining(node.versions.old),
    ]);
    expect(node.list("/run/systemd/system")).toEqual([]);
  });

  test("starts the old program and says so, when the restore has failed three times", async () => {
    const node = rancherNode({ role: "server" });
    await succeeds(node.arm(withSnapshot(node, "etcd")));
    node.write("/etc/reset-does", "exit 1");
    await node.story(`install new; ${FAILS}; tick`);
    expect(node.outcome()).toBe("armed");
    await node.story("tick");
    expect([node.outcome(), node.installed()]).toEqual(["reverted", "old"]);
    expect((await node.job({ reports: true })).lastLine).toContain("could not be restored");
  });
});

describe.skipIf(NO_NODE)("arming", () => {
  test("leaves only the saved version after a success, and replaces it at the next upgrade", async () => {
    const node = rancherNode();
    await succeeds(node.arm());
    await node.story("install new; start; each 5");
    expect([node.outcome(), ...node.list(STATE)]).toEqual(["disarmed", "saved"]);
    await succeeds(node.arm({ version: node.versions.other, run: { id: "run-2", from: node.versions.new } }));
    expect(node.read(`${SAVED}/version`)).toBe(`${node.versions.new}\n`);
    expect(node.list(STATE)).toEqual(["revert", "saved"]);
  });

  test("keeps the old version when a half-done upgrade is tried again", async () => {
    const node = await kubeadmNode();
    await succeeds(node.arm());
    const sums = node.read(`${SAVED}/sums`);
    node.write(CONFIG, "maxPods: 2\n");
    for (const name of ["kubeadm", "kubelet"]) {
      node.write(`/usr/bin/${name}`, program(name, NEW), 0o755);
      await succeeds(node.arm({ run: { id: `after-${name}` } }));
      expect(node.read(`${SAVED}/sums`)).toBe(sums);
    }
    expect(await node.arm({ run: { id: "run-3", from: NEW } })).toMatchObject({ code: 69 });
    expect(node.read(`${SAVED}/sums`)).toBe(sums);
  });

  test("saves settings again that were edited since an earlier run", async () => {
    const node = await kubeadmNode();
    await succeeds(node.arm());
    node.write(CONFIG, "maxPods: 3\n");
    await succeeds(node.arm({ run: { id: "run-2" } }));
    expect(node.read(`${SAVED}/files${CONFIG}`)).toBe("maxPods: 3\n");
    expect(fs.statSync(node.path(SAVED)).mode & 0o777).toBe(0o700);
  });

  test("with no time only saves, and removes an earlier timer", async () => {
    const node = rancherNode();
    await succeeds(node.arm());
    await succeeds(node.arm({ run: { id: "run-2" }, env: { REVERT_AFTER: "0" } }));
    expect([node.outcome(), ...node.list(STATE)]).toEqual(["disarmed", "saved"]);
  });

  test("is left out of apply when reverts are off", async () => {
    const node = await kubeadmNode({ role: "server" });
    await succeeds(node.job({ part: "apply", env: { REVERT: "false" } }));
    expect(node.has(SAVED)).toBe(false);
  });

  test.each([
    ["does not run systemd", (node) => fs.rmSync(node.path("/run/systemd"), { recursive: true })],
    [`${UNITS} cannot be written`, () => ({ readOnly: [UNITS] })],
    ["has no sed", (node) => fs.rmSync(node.path("/sbin/sed"))],
    ["No k3s server is running", () => ({ env: { REVERT_SNAPSHOT: "true" } })],
  ])("still saves, and says: %s", async (why, change) => {
    const node = rancherNode({ role: "server" });
    expect(await node.arm(change(node))).toMatchObject({ code: 69, lastLine: expect.stringContaining(why) });
    expect([node.outcome(), ...node.list(STATE)]).toEqual(["disarmed", "saved"]);
  });

  test("says so when there is no room", async () => {
    const node = rancherNode();
    const small = `mkdir /host${STATE}; mount -t tmpfs -o size=1m tmpfs /host${STATE}`;
    expect(await node.arm({ edit: (script) => `${small}\n${script}` })).toMatchObject({
      code: 69,
      lastLine: expect.stringContaining("Make room"),
    });
  });

  test.each(["bash", "busybox"])("leaves a put-back.sh that runs under %s, and restarts nothing", async (shell) => {
    const node = rancherNode();
    node.install(shell, "/opt/sh");
    await succeeds(node.arm());
    await node.story(`install new; chroot /host /opt/sh ${SAVED}/put-back.sh`);
    expect([node.installed(), ...node.calls()]).toEqual(["old"]);
  });

  test.skipIf(lacks("systemd-analyze"))("writes units that systemd accepts", async () => {
    const node = rancherNode({ role: "server" });
    await succeeds(node.arm(withSnapshot(node, "etcd")));
    const restore = node.read(`${STATE}/revert/restore.service`).replace(node.program, "/bin/true");
    node.write(`${UNITS}/fleetroll-restore.service`, restore);
    const units = node.list(UNITS).filter((name) => name.startsWith("fleetroll"));
    const words = ["verify", "--man=no", ...units.map((name) => node.path(`${UNITS}/${name}`))];
    const { status, stderr } = spawnSync(findBinary("systemd-analyze"), words, { encoding: "utf8" });
    expect(units).toHaveLength(3);
    expect(stderr).not.toContain("fleetroll");
    expect(status).toBe(0);
  });
});
