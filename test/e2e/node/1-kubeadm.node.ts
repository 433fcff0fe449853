// The cluster goes through these in order, and ends at the version that it began with.
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { VERSION } from "../../../shared/product.ts";
import { NODES } from "./guest-files.ts";
import { kubernetesUpgrade, useNodes } from "./nodes.ts";
import { buildPackage, kubernetesPackage, publish, repositoryOf } from "./packages.ts";
import { whileShopRuns } from "./shop.ts";
import { FROM, MINOR, PROGRAMS, until } from "./tools.ts";

const nodes = await useNodes();
const { cluster, ssh, cli, gate, kubeconfig, kubectl, get, fleetroll, expectInService } = nodes;

const flagsFor = (version: string) => [
  "-f",
  cli.write("up.yaml", kubernetesUpgrade(version)),
  "--kubeconfig",
  kubeconfig,
];
const runTo = (version: string, ...more: string[]) => [
  "run",
  ...flagsFor(version),
  "--timeout",
  "40m",
  "-o",
  "json",
  ...more,
];
const jobs = async () => (await get("jobs", "--all-namespaces")).items.map(({ metadata }) => metadata.name);
const clusterName = async () => (await cli.json(["get", "clusters"])).json.items[0].metadata.name;
const timerFiles = "ls -d /etc/systemd/system/fleetroll-* /var/lib/fleetroll/revert 2>/dev/null || true";
const untilDisarmed = (node: string) => until(async () => expect(await ssh[node](timerFiles)).toBe(""));
const untilInstalled = (build: string) => `until dpkg-query -W kubelet | grep -qF ${build}; do sleep 2; done`;

/** Whatever an upgrade would replace or restart. */
function installed(): Promise<string[]> {
  const command = `find /usr/local/bin /usr/bin/kube* /etc/kubernetes /var/lib/kubelet/config.yaml -type f -printf '%p %i %s %T@\\n' | sort
    pgrep -x 'kubelet|etcd|kube-apiserver'`;
  return Promise.all([ssh.server(command), ssh.worker(command)]);
}

it("plans the upgrade, and changes nothing", async () => {
  const before = await installed();

  const { code, stdout } = await fleetroll("plan", ...flagsFor(MINOR), "--detailed-exitcode");

  expect(code, stdout).toBe(2);
  expect(stdout).toMatch(/-33-pull.*-33-snapshot.*-33-apply.*-33-servers.*-33-workers.*only the kubelet can revert/s);
  expect(await jobs()).toEqual([]);
  expect(await installed()).toEqual(before);
});

it("refuses a version that does not exist, and touches nothing", async () => {
  const before = await installed();

  const { code, json } = await fleetroll(...runTo("v1.33.99"));

  expect({ code, ...json }).toMatchObject({ code: 3, phase: "Failed", message: expect.stringContaining("v1.33.99") });
  expect(nodes.mirrorAnswers()).toContainEqual(expect.stringMatching(/^404 \/v1\.33\.99\//));
  expect((await jobs()).filter((name) => !name.startsWith("pull-"))).toEqual([]);
  expect(await installed()).toEqual(before);
  await expectInService({ server: FROM, worker: FROM });
});

it(`upgrades both nodes from ${FROM} to ${MINOR}, and a workload keeps a replica throughout`, async () => {
  await kubectl("create", "configmap", "written-before");

  const { code, json } = await whileShopRuns(nodes, () => fleetroll(...runTo(MINOR)));

  expect({ code, ...json }).toMatchObject({ code: 0, phase: "Succeeded" });
  expect(json.clusters[0].nodes.flatMap(({ warnings = [] }) => warnings)).toEqual([]);
  await expectInService({ server: MINOR, worker: MINOR });
  await nodes.expectControlPlaneAt(MINOR);
  await nodes.expectPackagesAt(MINOR);
  await kubectl("create", "configmap", "written-after");
});

it("has fetched each program once, and leaves nothing but one saved version", async () => {
  const answers = nodes.mirrorAnswers();
  for (const name of PROGRAMS) {
    const paths = [
      `${MINOR}/bin/linux/amd64/${name}`,
      `${repositoryOf(MINOR)}/${name}_${MINOR.slice(1)}-1.1_amd64.deb`,
    ];
    expect(paths.map((path) => answers.filter((each) => each === `200 /${path}`).length)).toEqual([1, 1]);
  }
  for (const node of ["server", "worker"]) {
    await untilDisarmed(node);
    expect(await ssh[node]("cd /var/lib/fleetroll && cat saved*/version && ls -A cache")).toBe(FROM);
  }
  const { annotations } = (await get("node", "server")).metadata;
  expect(JSON.parse(annotations["fleetroll/changed-by"])).toMatchObject({
    fleetroll: VERSION,
    kubeadm: MINOR,
  });
  const { snapshot } = JSON.parse(annotations["upgraded.fleetroll/kubeadm-1-33-snapshot"]);
  expect(await ssh.server(`stat -c '%U %a' '${snapshot}'`)).toBe("root 600");
});

it("changes nothing when it is run again, or by a rollback, which only a snapshot could do", async () => {
  const [before, earlierJobs] = [await installed(), await jobs()];

  expect(await fleetroll(...runTo(MINOR))).toMatchObject({ code: 0 });
  // Another home remembers nothing, and has only the cluster to go by.
  expect(await fleetroll(...runTo(MINOR, "--home", `${cli.home}-other`))).toMatchObject({ code: 0 });
  const { code, stdout } = await fleetroll("rollback", "kubernetes");

  expect([code, stdout]).toEqual([3, expect.stringMatching(/RollbackRefused.*SNAPSHOT=\/var\/lib\/fleetroll/s)]);
  expect((await jobs()).filter((name) => !earlierJobs.includes(name))).toEqual([]);
  expect(await installed()).toEqual(before);
});

it("rolls the worker back when it is named", async () => {
  const { code, stdout } = await fleetroll("rollback", "kubernetes", `${await clusterName()}/worker`);

  expect(code, stdout).toBe(0);
  await expectInService({ server: MINOR, worker: FROM });
  await nodes.expectPackagesAt(FROM);
  expect((await fleetroll(...runTo(MINOR))).json).toMatchObject({ phase: "Aborted" });
});

it("finds the worker back by itself after a release whose kubelet does not start, though fleetroll was killed", async () => {
  const [repository, build] = [join(cluster.served, repositoryOf(MINOR)), `${MINOR.slice(1)}-1.2`];
  const text = `#!/bin/sh\n[ "$1" != --version ] || exec echo Kubernetes ${MINOR}\necho "Error: this build is broken" >&2\nexit 1\n`;
  const good = kubernetesPackage("kubelet", MINOR);
  await buildPackage(repository, { ...good, version: build, files: { ...good.files, "usr/bin/kubelet": { text } } });
  await publish(repository, join(cluster.folder, "gnupg"));
  expect(await fleetroll("retry", "kubernetes")).toMatchObject({ code: 0 });

  const first = cli.spawn(runTo(MINOR));
  await Promise.race([ssh.worker(untilInstalled(build)), first.ended]);
  expect(first.running, first.stdout).toBe(true);
  await first.kill();
  const killedAt = Date.now();
  await until(() => ssh.worker("test -e /var/lib/fleetroll/reverted"));
  await untilDisarmed("worker");
  await until(() => ssh.worker("curl -fsS http://127.0.0.1:10248/healthz"));
  console.log(`From the bad package to a healthy old kubelet: ${Math.round((Date.now() - killedAt) / 1000)} s`);
  await nodes.expectPackagesAt(FROM);

  const { code, json } = await fleetroll(...runTo(MINOR));

  expect({ code, ...json }).toMatchObject({ code: 3, phase: "Failed", reason: "Reverted" });
  expect((await fleetroll("explain", `${await clusterName()}/worker`)).stdout).toContain("this build is broken");
  await expectInService({ server: MINOR, worker: FROM });
  rmSync(join(repository, `kubelet_${build}_amd64.deb`));
  await publish(repository, join(cluster.folder, "gnupg"));
});

it("does not revert a good release while the worker reaches neither fleetroll nor its server", async () => {
  const cut = `OUTPUT -d ${NODES.server.address} -j DROP`;
  expect(await fleetroll("retry", "kubernetes")).toMatchObject({ code: 0 });
  const running = fleetroll(...runTo(MINOR));
  await Promise.race([ssh.worker(`${untilInstalled(MINOR.slice(1))}; iptables -I ${cut}`), running]);
  gate.close();
  expect(await ssh.worker(timerFiles)).toContain("fleetroll-revert.timer");

  await Promise.all([untilDisarmed("worker"), sleep(120_000)]);

  expect(await ssh.worker("ls /var/lib/fleetroll")).not.toContain("reverted");
  await ssh.worker(`iptables -D ${cut}`);
  gate.open();
  const { code, json } = await running;
  expect({ code, ...json }).toMatchObject({ code: 0, phase: "Succeeded" });
  await expectInService({ server: MINOR, worker: MINOR });
});

it("restores the snapshot by the guide's commands, typed as they are written", async () => {
  const guide = readFileSync(new URL("../../../docs/guides/restore-a-snapshot.md", import.meta.url), "utf8");
  const section = guide.split(/^## /m).find((text) => text.startsWith("kubeadm"));
  const blocks = [...section.matchAll(/```sh\n(.*?)```/gs)].map(([, block]) => block.replace(/^ {3}/gm, ""));
  const { stdout } = await fleetroll("rollback", "kubernetes", "--dry-run");
  expect(blocks).toHaveLength(4);

  await ssh.server("sh -e", [/SNAPSHOT=\S+/.exec(stdout)[0], ...blocks].join("\n"));
  await ssh.worker("sh -e", blocks.at(-1));

  await until(() => nodes.expectControlPlaneAt(FROM));
  await until(async () =>
    expect((await get("nodes")).items.map(({ status }) => status.nodeInfo.kubeletVersion)).toEqual([FROM, FROM]),
  );
  await nodes.expectPackagesAt(FROM);
  expect(await kubectl("get", "configmaps", "-o", "name")).toMatch(/^(?!.*written-after).*written-before/s);
});
