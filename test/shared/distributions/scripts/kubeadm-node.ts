// A kubeadm node in a throwaway root, with a mirror on loopback. Its programs are stand-ins that note what they are asked.
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { createServer } from "node:http";
import { onTestFinished } from "vitest";
import { listen } from "../../../support/loopback.ts";
import { createRoot, lacks, NO_ROOT, type Step } from "./root.ts";

export const NO_NODE = NO_ROOT || lacks("curl", "wget");
export const OLD = "v1.33.5";
export const NEW = "v1.34.3";
export const PROGRAMS = ["kubeadm", "kubelet", "kubectl"];
export const STATE = "/var/lib/fleetroll";
export const RECORD = `${STATE}/last-change.json`;
export const MANIFESTS = "/etc/kubernetes/manifests";
export const APPLY = `kubeadm ${NEW} [upgrade] [apply] [${NEW}] [--yes] [--ignore-preflight-errors=CreateJob]`;
export const UPGRADE_NODE = `kubeadm ${NEW} [upgrade] [node]`;
export const RESTART = ["daemon-reload", `restart Kubernetes ${NEW}`];

export const apiServer = (version: string) =>
  `spec:\n  containers:\n  - command:\n    - --etcd-servers=https://127.0.0.1:2379\n    image: registry.test/kube-apiserver:${version}\n`;

/** A node's /etc/kubeadm-does comes before an upgrade, and may end it. */
export const program = (name: string, version: string) =>
  `#!/bin/sh\n${
    {
      kubelet: `echo Kubernetes ${version}`,
      kubectl: `[ "$1" = version ] && echo Client Version: ${version} || echo apiVersion: kubeadm.k8s.io/v1beta4`,
      kubeadm: `case $1 in
        version) echo ${version} ;;
        config) echo registry.test/kube-apiserver:${version}; echo registry.test/pause:3.10 ;;
        upgrade)
          { printf 'kubeadm ${version}'; printf ' [%s]' "$@"; echo; } >>/run/calls
          [ ! -e /etc/kubeadm-does ] || . /etc/kubeadm-does
          [ ! -e ${MANIFESTS}/kube-apiserver.yaml ] || printf %s '${apiServer(version)}' >${MANIFESTS}/kube-apiserver.yaml ;;
      esac`,
    }[name]
  }\n`;

const sha256 = (text: string) => createHash("sha256").update(text).digest("hex");

/** A file may be a status instead. */
async function startMirror() {
  const files = new Map<string, string | number>();
  const requests: string[] = [];
  const server = createServer((request, response) => {
    requests.push(request.url);
    const file = files.get(request.url.replace(/bin\/linux\/\w+\//, "")) ?? 404;
    if (typeof file === "number") response.writeHead(file).end();
    else response.end(file);
  });
  const url = `http://127.0.0.1:${await listen(server)}`;
  onTestFinished(() => void server.close());
  const publish = (version: string, name: string, text = program(name, version)) =>
    files.set(`/${version}/${name}`, text).set(`/${version}/${name}.sha256`, sha256(text));
  for (const version of [NEW, "v1.34.0-rc.1", "v1.35.0"]) for (const name of PROGRAMS) publish(version, name);
  return { url, files, requests, publish };
}

export async function createNode({ role = "server", bin = "/usr/bin", version = OLD, fetcher = "curl" } = {}) {
  const root = createRoot();
  const mirror = await startMirror();
  root.install(fetcher);
  for (const name of PROGRAMS) root.write(`${bin}/${name}`, program(name, version), 0o755);
  root.write("/run/calls", "");
  root.write(
    "/etc/kubelet.service",
    `ExecStart=\nExecStart=${bin}/kubelet $ARGS\nEnvironmentFile=-/etc/default/kubelet\n`,
  );
  root.standIn(
    "/usr/bin/systemctl",
    `case $* in
      "cat kubelet") while read -r line; do echo "$line"; done </etc/kubelet.service ;;
      show*) echo MainPID=0 ;;
      "restart kubelet") echo "restart $(${bin}/kubelet --version)" >>/run/calls ;;
      *) echo "$*" >>/run/calls ;;
    esac`,
  );
  root.standIn(
    "/usr/bin/crictl",
    `case $5 in pull) echo "pull $6" >>/run/calls ;; *) [ "\${6#*/}" = pause:3.10 ] ;; esac`,
  );
  fs.mkdirSync(root.path(MANIFESTS), { recursive: true });
  if (role === "server") root.write(`${MANIFESTS}/kube-apiserver.yaml`, apiServer(version));

  /** Every file of the node but the machine's own programs, with its mode. */
  function files(): Record<string, string> {
    const found = {};
    for (const folder of ["/etc", "/var", "/opt", "/usr/bin"].filter(root.has)) {
      for (const name of fs.readdirSync(root.path(folder), { recursive: true })) {
        const stat = fs.lstatSync(root.path(`${folder}/${name}`));
        if (!stat.isFile() || stat.nlink > 1) continue;
        const text = root.read(`${folder}/${name}`).replace(/"at":"[^"]*"/, "");
        found[`${folder}/${name}`] = `${stat.mode.toString(8)} ${text}`;
      }
    }
    return found;
  }

  return {
    ...root,
    mirror,
    files,
    /** Those that something runs or reads: all but fleetroll's own. */
    inUse: () => Object.entries(files()).filter(([name]) => !name.startsWith(STATE)),
    calls: () => root.read("/run/calls").split("\n").filter(Boolean),
    /** The version of kubeadm, kubelet and kubectl, each only if the file is whole. */
    versions: () =>
      PROGRAMS.map((name) => [OLD, NEW].find((each) => root.read(`${bin}/${name}`) === program(name, each))),
    step: (part: Step["part"], step: Partial<Step> = {}) =>
      root.run({ part, role, ...step, settings: { binaries: mirror.url, ...step.settings } }),
  };
}

export async function succeeds(run: Promise<{ code: number; output: string }>) {
  const { code, output } = await run;
  if (code !== 0) throw new Error(`The script exited with ${code}:\n${output}`);
  return output;
}
