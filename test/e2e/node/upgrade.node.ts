// One guest goes through these in order.
import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { version as fleetrollVersion } from "../../../package.json";
import { useGuest } from "./guest.ts";
import { NODE } from "./guest-files.ts";
import { PROGRAMS } from "./mirror.ts";
import { FROM, TO } from "./tools.ts";

const { ssh, until, mirror, cli, fleetroll, kubectl, get, bootId, settled } = await useGuest();
const firstBoot = await bootId();

function upgradeTo(version: string): string {
  const kubernetes = { version, binaries: `http://127.0.0.1:${mirror.port}` };
  const metadata = { name: "kubernetes" };
  return cli.write("up.yaml", {
    apiVersion: "fleetroll/v1",
    kind: "Upgrade",
    metadata,
    spec: { clusters: {}, kubernetes },
  });
}

/** Whatever an upgrade would replace or restart. */
function installed(): Promise<string> {
  return ssh(`find /usr/local/bin /etc/kubernetes /var/lib/kubelet/config.yaml -type f -printf '%p %i %s %T@\\n' | sort
    pgrep -x 'kubelet|etcd|kube-apiserver'`);
}

async function jobs(): Promise<string[]> {
  return (await get("jobs", "--all-namespaces")).items.map(({ metadata }) => metadata.name);
}

/** The name of the workload's pod, once it runs. */
function runningShop(): Promise<string> {
  return until(() => kubectl("wait", "pod", "-l", "app=shop", "--for=condition=Ready", "-o", "name"));
}

async function expectInServiceAt(version: string): Promise<void> {
  const { metadata, spec, status } = await get("node", NODE);
  expect(status.nodeInfo.kubeletVersion).toBe(version);
  expect(status.conditions).toContainEqual(expect.objectContaining({ type: "Ready", status: "True" }));
  expect(JSON.parse(await until(() => kubectl("get", "--raw", "/version"))).gitVersion).toBe(version);
  expect(spec.unschedulable).toBeUndefined();
  expect(Object.keys(metadata.annotations).filter((key) => /^fleetroll\/(step|cordoned)$/.test(key))).toEqual([]);
}

it("plans the upgrade, and changes nothing", async () => {
  const before = await installed();

  const { code, json } = await fleetroll("plan", "-f", upgradeTo(TO), "--detailed-exitcode");

  expect(code, JSON.stringify(json)).toBe(2);
  expect(JSON.stringify(json)).toMatch(/-34-pull.*-34-snapshot.*-34-apply.*-34-servers/);
  expect(await jobs()).toEqual([]);
  expect(await installed()).toBe(before);
});

it("refuses a version that does not exist, and touches nothing", async () => {
  const before = await installed();

  const { code, json } = await fleetroll("run", "-f", upgradeTo("v1.34.99"), "--timeout", "5m");

  expect({ code, ...json }).toMatchObject({ code: 3, phase: "Failed", message: expect.stringContaining("v1.34.99") });
  expect(mirror.answers).toContainEqual(expect.stringMatching(/^404 \/v1\.34\.99\//));
  expect((await jobs()).filter((name) => !name.startsWith("pull-"))).toEqual([]);
  expect(await installed()).toBe(before);
  await expectInServiceAt(FROM);
});

it(`upgrades from ${FROM} to ${TO}`, async () => {
  await kubectl("create", "configmap", "written-before-the-upgrade");

  const { code, json } = await fleetroll("run", "-f", upgradeTo(TO), "--timeout", "60m");

  expect({ code, ...json }).toMatchObject({ code: 0, phase: "Succeeded" });
  await expectInServiceAt(TO);
  await settled();
  const { items } = await get("pods", "-n", "kube-system", "-l", "tier=control-plane,component!=etcd");
  expect(items.map(({ spec }) => spec.containers[0].image.split(":").at(-1))).toEqual([TO, TO, TO]);
  const { data } = await get("configmap", "-n", "kube-system", "kubeadm-config");
  expect(data.ClusterConfiguration).toContain(`kubernetesVersion: ${TO}`);
  expect(await bootId()).toBe(firstBoot);
});

it("has installed the mirror's programs, each fetched once and with its checksum", async () => {
  for (const program of PROGRAMS) {
    const answer = `200 /${TO}/bin/linux/amd64/${program}`;
    expect(mirror.answers.filter((each) => each === answer)).toHaveLength(1);
    expect(mirror.answers).toContain(`${answer}.sha256`);
    expect(await ssh(`sha256sum < /usr/local/bin/${program}`)).toContain(mirror.digests[program]);
  }
  expect((await ssh("ls -A /usr/local/bin")).split("\n")).toEqual(PROGRAMS.toSorted());
});

it("has recorded who changed the node, and where a snapshot from before is", async () => {
  const { annotations } = (await get("node", NODE)).metadata;
  expect(JSON.parse(annotations["fleetroll/changed-by"])).toMatchObject({ fleetroll: fleetrollVersion, kubeadm: TO });

  const { snapshot } = JSON.parse(annotations["upgraded.fleetroll/kubeadm-1-34-snapshot"]);
  expect(await ssh(`stat -c '%U %a' '${snapshot}'`)).toBe("root 600");
  const kept = await ssh(
    `grep -a -o -E 'written-before-the-upgrade|kubernetesVersion: v[0-9.]+' '${snapshot}' | sort -u`,
  );
  expect(kept.split("\n")).toEqual([`kubernetesVersion: ${FROM}`, "written-before-the-upgrade"]);
});

it("changes nothing when it is run again", async () => {
  const [before, earlierJobs] = [await installed(), await jobs()];

  expect(await fleetroll("run", "-f", upgradeTo(TO), "--timeout", "5m")).toMatchObject({ code: 0 });
  // Another home remembers nothing, and has only the cluster to go by.
  const elsewhere = ["--home", `${cli.home}-other`];
  expect(await fleetroll("run", "-f", upgradeTo(TO), "--timeout", "5m", ...elsewhere)).toMatchObject({ code: 0 });

  expect((await jobs()).filter((name) => !earlierJobs.includes(name))).toEqual([]);
  expect(await installed()).toBe(before);
});

it("drains the node and reboots it once, with the example Plan", async () => {
  const text = readFileSync(new URL("../../../examples/os-patch.yaml", import.meta.url), "utf8");
  // The example spares a lone node, but no other test has a real kubelet to drain.
  const example = cli.write("os-patch.yaml", text.replace('drain-lone-node: "false"', 'drain-lone-node: "true"'));
  const command = ["sh", "-c", "trap exit TERM; sleep 9999 & wait"];
  await kubectl("create", "deployment", "shop", "--image=busybox:1.37", "--", ...command);
  const before = await runningShop();
  await kubectl("label", "node", NODE, "example.com/os-patch=true");
  // The guest can reach no package archive, so this stands for an update that asks for a reboot.
  await ssh(": > /etc/apt/sources.list && touch /run/reboot-required");
  const boots = async () => JSON.parse(await ssh("journalctl --list-boots -o json")).length;
  const bootsBefore = await boots();

  const { code, json } = await fleetroll("run", "-f", example, "--timeout", "30m");

  expect({ code, ...json }).toMatchObject({ code: 0, phase: "Succeeded" });
  expect(await bootId()).not.toBe(firstBoot);
  expect((await get("node", NODE)).status.nodeInfo.bootID).toBe(await bootId());
  await expectInServiceAt(TO);
  await settled();
  expect(await runningShop()).not.toBe(before);
  expect(await boots()).toBe(bootsBefore + 1);
});
