import { join } from "node:path";
import { afterAll, expect, it } from "vitest";
import { createDisk } from "./disk.ts";
import { installScript, NODES } from "./guest-files.ts";
import { boot } from "./machine.ts";
import { kubernetesUpgrade, useNodes } from "./nodes.ts";
import { repositoryOf } from "./packages.ts";
import { FROM, PATCH, timed, until } from "./tools.ts";

const nodes = await useNodes();
const { cluster, ssh, cli, kubeconfig, kubectl, fleetroll } = nodes;
const disk = await createDisk(cluster.folder, join(cluster.work, "server2.qcow2"));
const second = await timed("Booting a second server", () => boot(cluster.folder, "server2", disk, cluster.wiring));
afterAll(() => second.stop());

it("joins a second server", async () => {
  await second.ssh(installScript("server2", repositoryOf(FROM)));
  const upload = await ssh.server("kubeadm init phase upload-certs --upload-certs --config /root/kubeadm.yaml");
  const command = await ssh.server(
    `kubeadm token create --print-join-command --certificate-key ${upload.split("\n").at(-1)}`,
  );

  await second.ssh(`${command} --apiserver-advertise-address ${NODES.server2.address}`);

  const members = ["-n", "kube-system", "pod/etcd-server", "pod/etcd-server2", "pod/kube-apiserver-server2"];
  await until(() => kubectl("wait", "--for=condition=Ready", ...members));
  await until(() => kubectl("wait", "--for=condition=Ready", "node/server2"));
});

it("upgrades two servers and the worker", async () => {
  const file = cli.write("up.yaml", kubernetesUpgrade(PATCH));

  const { code, json } = await fleetroll(
    "run",
    "-f",
    file,
    "--kubeconfig",
    kubeconfig,
    "--timeout",
    "40m",
    "-o",
    "json",
  );

  expect({ code, ...json }).toMatchObject({ code: 0, phase: "Succeeded" });
  await nodes.expectInService({ server: PATCH, server2: PATCH, worker: PATCH });
  await nodes.expectControlPlaneAt(PATCH);
});
