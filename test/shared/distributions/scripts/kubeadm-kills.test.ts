import * as fs from "node:fs";
import { describe, expect, test } from "vitest";
import { NIGHTLY } from "../../../support/nightly.ts";
import { createPackagedNode } from "./kubeadm-managers.ts";
import { APPLY, apiServer, createNode, MANIFESTS, NEW, NO_NODE, OLD, RESTART, succeeds } from "./kubeadm-node.ts";

/** The node's own programs run through chroot, and what a redirection has written is there before the next of these. */
const CHANGERS = ["chroot", "cp", "mv", "rm", "mkdir", "chmod", "touch", "sync"];

/**
 * A kill leaves only what is on disk. So this copies the node before and after each command that can change it, and one
 * run gives each state that a kill could leave. Files with several links are this machine's programs.
 */
const keepingEachState = (script: string) => `mkdir /states
  keep() (
    cd /host
    all=$(find etc var usr/bin -type d -o -links 1)
    to=/states/$({ stat -c '%n %a' $all; cat $all || true; } | md5sum | cut -c1-32)
    if command mkdir $to; then tar -c --no-recursion $all | tar -xC $to; fi
  ) </dev/null >/dev/null 2>&1
  around() { local status=0; keep; command "$@" || status=$?; keep; return $status; }
  ${CHANGERS.map((name) => `${name}() { around ${name} "$@"; }`).join("\n")}
  ${script}`;

describe.skipIf(NO_NODE)("a kill between any two commands, and a second run", () => {
  const STEPS = [
    ["apply", "binaries", () => createNode(), APPLY],
    ["kubelet", "binaries", () => createNode({ role: "worker" }), RESTART[1]],
    ["apply", "deb", () => createPackagedNode("deb"), APPLY],
    ["apply", "rpm", () => createPackagedNode("rpm"), APPLY],
  ];

  test.each(NIGHTLY ? STEPS : STEPS.slice(-1))(
    "of %s from %s ends as one run does",
    async (part, _, create, lastCall) => {
      const node = await create();
      // Saving has kill tests of its own.
      const env = { REVERT: "false" };
      await succeeds(node.step(part, { env, edit: keepingEachState }));
      const end = node.files();
      const states = node.list("/../states");
      expect(states.length).toBeGreaterThan(10);
      for (const state of states) {
        for (const name of Object.keys(node.files())) fs.rmSync(node.path(name));
        fs.rmSync(node.path("/var"), { recursive: true });
        fs.cpSync(node.path(`/../states/${state}`), node.path("/"), { recursive: true });
        expect(node.versions()).not.toContain(undefined);
        for (const name of ["kubeadm", "kubelet", "kubectl"])
          expect(node.files()[`/usr/bin/${name}`]).toMatch(/^100755/);
        node.write("/run/calls", "");
        await succeeds(node.step(part, { env }));
        expect(node.files()).toEqual(end);
        expect(node.calls().at(-1)).toBe(lastCall);
      }
    },
  );

  test("which waits for the first, brings back a manifest that kubeadm had moved away", async () => {
    const node = await createNode();
    node.install("busybox");
    const backups = "/etc/kubernetes/tmp/kubeadm-backup-manifests";
    node.write(`${backups}-older/kube-apiserver.yaml`, apiServer("v1.32.0"));
    fs.utimesSync(node.path(`${backups}-older`), 0, 0);
    node.write(
      "/etc/kubeadm-does",
      `echo 'busybox cp ${MANIFESTS}/kube-apiserver.yaml /run/found' >/run/next; busybox mv /run/next /etc/kubeadm-does
      busybox mkdir ${backups}-new; busybox mv ${MANIFESTS}/kube-apiserver.yaml ${backups}-new
      echo halfway; busybox sleep 50`,
    );
    let second: ReturnType<typeof node.step> | undefined;
    const first = await node.step("apply", {
      onOutput(output, kill) {
        if (!output.includes("halfway")) return;
        second ??= node.step("apply", { onOutput: (said) => said.includes("Waiting for another") && kill() });
      },
    });
    expect(first.code).toBe(null);
    expect(await succeeds(second)).toContain("Restoring kube-apiserver.yaml");
    expect(node.read("/run/found")).toBe(apiServer(OLD));
    expect(node.read(`${MANIFESTS}/kube-apiserver.yaml`)).toBe(apiServer(NEW));
    expect(node.list(MANIFESTS)).toEqual(["kube-apiserver.yaml"]);
  });
});
