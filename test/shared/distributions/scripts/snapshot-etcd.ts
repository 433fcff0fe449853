// A real etcd with TLS, run as a static pod would be: in a root of its own that has no shell.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { findBinary } from "../../../support/binaries.ts";
import { lacks } from "./root.ts";
import { NO_NODE, type Node } from "./snapshot-node.ts";

export const NO_ETCD = NO_NODE || lacks("etcd", "etcdctl", "openssl");
export const PKI = "/etc/kubernetes/pki/etcd";
export const MANIFEST = "/etc/kubernetes/manifests/etcd.yaml";
const READY = /serving (insecure )?client (requests|traffic)/;
const QUICK = ["--heartbeat-interval=10", "--election-timeout=50"];

function issue(folder: string, name: string, ...more: string[]) {
  const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", `${name}.key`];
  const words = ["req", "-x509", ...key, "-out", `${name}.crt`, "-subj", `/CN=${name}`, ...more];
  execFileSync(findBinary("openssl"), words, { cwd: folder, stdio: "pipe" });
}

export function makeCertificates(folder: string) {
  fs.mkdirSync(folder, { recursive: true });
  const signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"];
  issue(folder, "ca");
  issue(folder, "server", ...signed, "-addext", "subjectAltName=IP:127.0.0.1,IP:127.0.0.2,IP:::1");
  issue(folder, "healthcheck-client", ...signed);
}

export const flagsFor = (listen: string, advertise = "https://127.0.0.2:2379") => [
  `--advertise-client-urls=${advertise}`,
  `--cert-file=${PKI}/server.crt`,
  "--client-cert-auth=true",
  "--data-dir=/var/lib/etcd",
  `--key-file=${PKI}/server.key`,
  `--listen-client-urls=${listen}`,
  `--trusted-ca-file=${PKI}/ca.crt`,
];

export const podOf = (flags: string[], { data = "/var/lib/etcd", pki = PKI } = {}) => ({
  apiVersion: "v1",
  kind: "Pod",
  metadata: { labels: { component: "etcd" }, name: "etcd", namespace: "kube-system" },
  spec: {
    containers: [
      {
        command: ["etcd", ...flags],
        name: "etcd",
        volumeMounts: [
          { mountPath: "/var/lib/etcd", name: "etcd-data" },
          { mountPath: PKI, name: "etcd-certs" },
        ],
      },
    ],
    volumes: [
      { hostPath: { path: pki, type: "DirectoryOrCreate" }, name: "etcd-certs" },
      { hostPath: { path: data, type: "DirectoryOrCreate" }, name: "etcd-data" },
    ],
  },
});

export interface EtcdMember {
  flags: string[];
  /** Where the test itself reaches it. */
  url: string;
  data?: string;
  pki?: string;
  image?: string;
  tools?: string[];
  peerPort?: number;
  value?: string;
}

const etcdctl = (node: Node, ...words: string[]) => node.start([findBinary("etcdctl"), ...words]).done;
const peer = (port: number) => [`--listen-peer-urls=http://127.0.0.1:${port}`];

/** It holds the key `/registry/proof`. */
export async function startMember(node: Node, member: EtcdMember) {
  const { flags, url, data = "/var/lib/etcd", pki = PKI, image = "/run/image", tools = ["etcdctl"] } = member;
  for (const name of ["etcd", ...tools]) node.install(name, `${image}/usr/local/bin/${name}`);
  // Some builds of etcd are not static.
  for (const folder of ["/lib", "/lib64"].filter(node.has)) {
    fs.cpSync(node.path(folder), node.path(image + folder), { recursive: true });
  }
  if (!node.has(`${pki}/ca.crt`)) makeCertificates(node.path(pki));
  for (const [from, to] of [
    [data, `${image}/var/lib/etcd`],
    [pki, `${image}${PKI}`],
  ]) {
    for (const folder of [from, to]) fs.mkdirSync(node.path(folder), { recursive: true, mode: 0o700 });
    await node.mount("--bind", node.path(from), node.path(to));
  }
  await node.startIn(image, ["/usr/local/bin/etcd", ...flags, ...QUICK, ...peer(member.peerPort ?? 2380)]).says(READY);
  const files = { cacert: "ca.crt", cert: "healthcheck-client.crt", key: "healthcheck-client.key" };
  const tls = Object.entries(files).map(([flag, file]) => `--${flag}=${node.path(`${pki}/${file}`)}`);
  const ask = async (...words: string[]) => {
    const { code, output } = await etcdctl(node, `--endpoints=${url}`, ...tls, ...words);
    if (code !== 0) throw new Error(output);
  };
  await ask("put", "/registry/proof", member.value ?? "it was here");
  return { ask };
}

export const isWhole = (snapshot: Buffer) =>
  createHash("sha256").update(snapshot.subarray(0, -32)).digest().equals(snapshot.subarray(-32));

let port = 12000;

/** Restores a snapshot into a new etcd, and asks that for the key. */
export async function restoredProof(node: Node, snapshot: string) {
  port += 2;
  const [folder, url] = [node.path(`/restored-${port}`), `http://127.0.0.1:${port}`];
  const restore = await etcdctl(node, "snapshot", "restore", node.path(snapshot), `--data-dir=${folder}`);
  if (restore.code !== 0) throw new Error(restore.output);
  const urls = [`--listen-client-urls=${url}`, `--advertise-client-urls=${url}`, ...peer(port + 1)];
  await node.start([findBinary("etcd"), `--data-dir=${folder}`, ...urls, ...QUICK]).says(READY);
  return (await etcdctl(node, `--endpoints=${url}`, "get", "/registry/proof", "--print-value-only")).lastLine;
}
