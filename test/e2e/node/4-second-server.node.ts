// Two cores cannot carry an upgrade of three machines, so this only joins the third.
import { join } from "node:path";
import { afterAll, it } from "vitest";
import { createDisk } from "./disk.ts";
import { installScript, NODES } from "./guest-files.ts";
import { boot } from "./machine.ts";
import { useNodes } from "./nodes.ts";
import { repositoryOf } from "./packages.ts";
import { FROM, timed, until } from "./tools.ts";

const { cluster, ssh, kubectl } = await useNodes();
const disk = await createDisk(cluster.folder, join(cluster.work, "server2.qcow2"));
const second = await timed("Booting a second server", () => boot(cluster.folder, "server2", disk, cluster.wiring));
afterAll(() => second.stop());

it("joins a second server", async () => {
  await second.ssh(installScript("server2", repositoryOf(FROM)));
  const upload = await ssh.server("kubeadm init phase upload-certs --upload-certs --config /root/kubeadm.yaml");
  const command = await ssh.server(
    `kubeadm token create --print-join-command --certificate-key ${upload.split("\n").at(-1)}`,
  );

  const flags = `${command.replace("kubeadm join", "")} --apiserver-advertise-address ${NODES.server2.address}`;
  await second.ssh(`kubeadm join ${flags} --skip-phases control-plane-join`);
  // kubeadm gives some calls to etcd only seconds, which an emulated processor often misses.
  const rest = `kubeadm join phase control-plane-join all --control-plane --apiserver-advertise-address ${NODES.server2.address}`;
  await until(() => second.ssh(rest));

  const members = ["-n", "kube-system", "pod/etcd-server", "pod/etcd-server2", "pod/kube-apiserver-server2"];
  await until(() => kubectl("wait", "--for=condition=Ready", ...members));
  await until(() => kubectl("wait", "--for=condition=Ready", "node/server2"));
});
