// The agent runs as a pod on the worker, and is fleetroll's only way into the cluster.
import { join } from "node:path";
import { afterAll, expect, it } from "vitest";
import { parseAllDocuments } from "yaml";
import { createAuthority } from "../../support/certificates.ts";
import { HOST_ADDRESS, MIRROR, PORTS, SIGNING_KEY } from "./guest-files.ts";
import { pushAgent } from "./images.ts";
import { kubernetesUpgrade, upgradeOf, useNodes } from "./nodes.ts";
import { buildPackage, publish } from "./packages.ts";
import { whileShopRuns } from "./shop.ts";
import { FROM, PATCH, until } from "./tools.ts";

const nodes = await useNodes();
const { cluster, ssh, cli, kubectl, get, bootId, fleetroll, expectInService } = nodes;
const { services } = cluster.wiring;
afterAll(() => kubectl("delete", "deployment", "-n", "kube-system", "fleetroll-agent", "--ignore-not-found"));

const agentPod = async () =>
  (await get("pods", "-n", "kube-system", "-l", "app.kubernetes.io/name=fleetroll-agent")).items[0];
const wait = (upgrade: string) => fleetroll("wait", upgrade, "--timeout", "40m", "-o", "json");

async function applyAndWait(upgrade) {
  expect(await fleetroll("apply", "-f", cli.write("up.yaml", upgrade))).toMatchObject({ code: 0 });
  return await wait(upgrade.metadata.name);
}

it("connects through an agent that runs from an image in the registry", async () => {
  const authority = createAuthority();
  const { cert, key } = authority.server({ names: [HOST_ADDRESS] });
  const tls = ["--tls-cert", cli.write("cert.pem", cert), "--tls-key", cli.write("key.pem", key)];
  await cli.spawn(["serve", "--listen", `127.0.0.1:${services[PORTS.pipeline]}`, ...tls]).waitFor("Listening on");
  const token = (await cli.run(["import", "ship", "--agent"])).stdout.trim();
  const image = await pushAgent(cluster.folder, services[PORTS.registry]);
  const objects = parseAllDocuments((await cli.run(["manifest", "--image", image])).stdout).map((each) => each.toJS());
  objects.find(({ kind }) => kind === "Deployment").spec.template.spec.nodeSelector["kubernetes.io/hostname"] =
    "worker";
  const stringData = {
    token,
    cluster: "ship",
    server: `https://${HOST_ADDRESS}:${PORTS.pipeline}`,
    "ca.crt": authority.cert,
  };

  await nodes.apply(
    { apiVersion: "v1", kind: "Secret", metadata: { name: "fleetroll-agent", namespace: "kube-system" }, stringData },
    ...objects,
  );

  await until(async () =>
    expect((await cli.json(["get", "clusters"])).json.items[0].status).toMatchObject({ nodes: 2 }),
  );
  expect((await agentPod()).spec.nodeName).toBe("worker");
});

it(`upgrades both nodes from ${FROM} to ${PATCH}, and a workload keeps a replica throughout`, async () => {
  const { code, json } = await whileShopRuns(nodes, () => applyAndWait(kubernetesUpgrade(PATCH)));

  expect({ code, ...json }).toMatchObject({ code: 0, phase: "Succeeded" });
  await expectInService({ server: PATCH, worker: PATCH });
  await nodes.expectControlPlaneAt(PATCH);
  await nodes.expectPackagesAt(PATCH);
});

it("rolls both back, the server with its control plane", async () => {
  const { code, json } = await whileShopRuns(nodes, async () => {
    expect(await fleetroll("rollback", "kubernetes")).toMatchObject({ code: 0 });
    return await wait("kubernetes");
  });

  expect({ code, ...json }).toMatchObject({ code: 0, phase: "Succeeded", rollback: { of: "kubernetes-1" } });
  await expectInService({ server: FROM, worker: FROM });
  await nodes.expectControlPlaneAt(FROM);
  await nodes.expectPackagesAt(FROM);
});

/** `till` restarts its service when it is updated, as Debian's own packages do. `firmware` asks for a reboot. */
async function publishOsPackages(version: string): Promise<void> {
  const folder = join(cluster.served, "os");
  const script = (text: string) => ({ text: `#!/bin/sh\nset -e\n${text}\n` });
  const till = {
    "lib/systemd/system/till.service": { text: "[Service]\nExecStart=/bin/sleep infinity\n" },
    "DEBIAN/postinst": script(
      "deb-systemd-invoke restart till.service || true\nsystemctl restart till.service || true",
    ),
  };
  await buildPackage(folder, { name: "till", version, files: till });
  const firmware = { "DEBIAN/postinst": script('[ -z "$2" ] || touch /run/reboot-required') };
  await buildPackage(folder, { name: "firmware", version, files: firmware });
  await buildPackage(folder, { name: "runc", version: `99.${version}`, files: {} });
  await publish(folder, join(cluster.folder, "gnupg"));
}

it("patches the OS with apt, and drains and reboots only the agent's node, whose package asks for that", async () => {
  await publishOsPackages("1");
  const install = `echo 'deb [signed-by=${SIGNING_KEY}] ${MIRROR}/os/ /' >/etc/apt/sources.list.d/os.list; apt-get update; apt-get install -y`;
  await Promise.all([
    ssh.server(`${install} till; systemctl start till`),
    ssh.worker(`${install} firmware; apt-mark unhold kubelet`),
  ]);
  await publishOsPackages("2");
  const untouched = () =>
    Promise.all([ssh.server("pgrep -x 'containerd|kubelet'; systemctl show -p MainPID till"), bootId("server")]);
  const runtimes = () => Promise.all([ssh.server("dpkg-query -W runc"), ssh.worker("dpkg-query -W runc kubelet")]);
  const [before, versions, workerBoot] = [await untouched(), await runtimes(), await bootId("worker")];

  const { code, json } = await applyAndWait(upgradeOf("os", { os: {} }));

  expect({ code, ...json }).toMatchObject({ code: 0, phase: "Succeeded" });
  expect(Object.fromEntries(json.clusters[0].nodes.map(({ name, os }) => [name, os]))).toEqual({
    server: { changed: 1, rebooted: false, rebootDue: false },
    worker: { changed: 1, rebooted: true, rebootDue: false },
  });
  expect([await ssh.server("dpkg-query -W till"), await ssh.worker("dpkg-query -W firmware")]).toEqual([
    "till\t2",
    "firmware\t2",
  ]);
  expect([await untouched(), await runtimes()]).toEqual([before, versions]);
  expect(await bootId("worker")).not.toBe(workerBoot);
  expect((await agentPod()).status.containerStatuses[0].restartCount).toBeGreaterThan(0);
  await expectInService({ server: FROM, worker: FROM });
  await ssh.worker("apt-mark hold kubelet");
});
