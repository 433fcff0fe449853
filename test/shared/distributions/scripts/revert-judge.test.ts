import * as fs from "node:fs";
import { describe, expect, test } from "vitest";
import { NO_NODE, STATE, succeeds } from "./kubeadm-node.ts";
import { FAKE, kubeadmNode, rancherNode, SAVED } from "./revert-node.ts";

const fatal = (text: string) => `'time="x" level=fatal msg="${text}"'`;
const NO_ROUTE = fatal("no default routes found in /proc/net/route");
const GIVES_UP = `say 'Start request repeated too quickly.' "$unit: Failed with result 'exit-code'."; is failed failed`;
const NODES = { kubeadm: kubeadmNode, k3s: rancherNode, rke2: () => rancherNode({ distribution: "rke2" }) };

/** Each story is told in parts, with the outcome after each. The timer reverts after 60 s, and a tick is 15 s. */
// biome-ignore format: one story a line
const STORIES: [title: string, distribution: string, ...parts: string[]][] = [
  ["reverts a service that keeps exiting, and no sooner than asked", "kubeadm", "each 5 crash", "armed", "each 1 crash", "reverted"],
  ["counts the starts between exits", "k3s", "each 2 'start activating start; tick; exits'", "armed", "each 1 'start activating start; tick; exits'", "reverted"],
  ["wants three exits", "k3s", "start activating start; tick; exits; tick; start activating start; each 5; exits; tick", "armed", "each 1 crash", "reverted"],
  ["counts exits without systemd's counter", "k3s", "each 6 'crash; sed -i /NRestarts/d $F/shown'", "reverted"],
  ["reverts a unit that stays failed", "k3s", `crash; ${GIVES_UP}; each 4`, "armed", "tick", "reverted"],
  ["takes a program that does not run for the new one", "k3s", "echo garbage >/host$program; each 6 crash", "reverted"],
  ["adds up over reboots, whose own time does not count", "k3s", "each 4 crash; reboot; exits; tick 200; each 1 crash", "armed", "each 1 crash", "reverted"],
  ["limits what one tick adds", "k3s", "each 2 crash; crash; crash; tick 200", "armed", "each 1 crash", "reverted"],
  ["waits for a service that waits for a server", "k3s", "start activating start; health 000; each 6", "armed", "is active running 99999; health 200; each 5", "disarmed"],
  ["does not count a slow start before the first exit", "k3s", "start activating start; each 5; exits; each 3 crash", "armed"],
  ["does not count lives of five minutes", "k3s", "each 4 'start activating start; tick 45; tick 45; tick 45; tick 45; tick 45; tick 45; exits'", "armed"],
  ["excuses exits for the network, and no others", "k3s", `crash ${NO_ROUTE}; each 6 "crash ${NO_ROUTE.replaceAll('"', '\\"')}"`, "armed", "each 5 crash", "reverted"],
  ["excuses a unit that has failed for the network", "k3s", `crash ${NO_ROUTE}; ${GIVES_UP}; each 6`, "armed"],
  ["leaves a service that somebody stopped", "k3s", "each 4 crash; is inactive dead; each 4", "armed"],
  ["leaves one that failed while it was stopped", "rke2", "start; ends; say 'Stopped it.'; is failed failed; each 6", "armed"],
  ["reverts when RKE2's kubelet keeps exiting", "rke2", "start activating start; each 5 \"say 'Kubelet exited: exit status 1'\"", "armed", "say 'Kubelet exited: exit status 1'; tick", "reverted"],
  ["counts each such line once", "rke2", "start activating start; tick; say 'Kubelet exited' 'Kubelet exited' 'Kubelet exited'; each 6", "armed"],
  ["reverts for an error from the health endpoint", "k3s", "start; health 500; each 4", "armed", "tick", "reverted"],
  ["gives a silent kubelet two minutes first", "kubeadm", "start; health 000; tick; tick 45; tick 45; each 5", "armed", "tick", "reverted"],
  ["counts the silence of k3s only after it has answered", "k3s", "start; health 000; each 5 'tick 45'", "armed", "health 200; tick; health 000; each 5", "reverted"],
  ["disarms after an unbroken healthy minute", "k3s", "start; each 3; start; each 4", "armed", "tick", "disarmed"],
  ["does nothing while the old process runs", "k3s", "health 500; each 6", "armed", "health 200; each 5", "armed"],
  ["does nothing before the program has changed", "k3s", "install old; each 6 crash; start; each 5; install new; each 5", "armed"],
  ["disarms after a day without an upgrade", "k3s", `install old; tick; echo waited=86370 >>/host${STATE}/revert/state; tick`, "armed", "tick", "disarmed"],
  ["keeps watching a program that has not run yet", "k3s", `tick; echo waited=86370 >>/host${STATE}/revert/state; each 3`, "armed", "each 6 crash", "reverted"],
  ["disarms for a version installed by hand", "k3s", "each 3 crash; install other; each 1 crash", "disarmed"],
  ["disarms when the old version is put back by hand", "k3s", "each 3 crash; install old; each 1 crash", "disarmed"],
  ["waits while an upgrade holds the lock", "kubeadm", `each 5 crash; exec 8>/host${STATE}/kubeadm.lock; chroot /host /usr/bin/flock 8; each 3 crash`, "armed", "each 1 crash", "reverted"],
  ["puts no damaged copy back", "k3s", `echo >>/host${SAVED}/files$program; each 6 crash`, "disarmed"],
];

describe.skipIf(NO_NODE)("the revert's timer", () => {
  test.each(STORIES)("%s", async (_, distribution, ...parts) => {
    const node = await NODES[distribution]();
    await succeeds(node.arm());
    for (let at = 0; at < parts.length; at += 2) {
      const output = await node.story(`${at === 0 ? "install new; " : ""}${parts[at]}`);
      expect(node.outcome(), `${parts[at]}\n${output}`).toBe(parts[at + 1]);
      expect(output).not.toMatch(/judge\.sh|not found/);
    }
    expect(node.calls()).toHaveLength(parts.at(-1) === "reverted" ? 1 : 0);
  });

  test("tells exits for the network or for peers from a service's own", async () => {
    const LINES = {
      [fatal("failed to get CA certs: Get https://127.0.0.1:6444/cacerts: EOF")]: true,
      "'E0102 server.go:322] leaderelection lost'": true,
      [fatal("flannel exited: failed to find the interface: unable to find default route")]: true,
      [fatal("listen tcp 10.0.0.2:2380: bind: cannot assign requested address")]: true,
      [fatal("dial tcp 10.0.0.2:6443: connect: connection refused")]: true,
      [fatal("Get https://127.0.0.1:6444/readyz: i/o timeout")]: true,
      [fatal("dial tcp 127.0.0.1:10010: connect: connection refused")]: false,
      [fatal("dial unix /run/containerd.sock: connection refused")]: false,
      "'level=error msg=dial tcp 10.0.0.2:6443: i/o timeout'": false,
      [`${NO_ROUTE}; crash ${fatal("unknown flag")}`]: false,
    };
    const node = rancherNode();
    await succeeds(node.arm({ env: { REVERT_AFTER: "9999" } }));
    const told = Object.keys(LINES).map((line) => `crash ${line}; tick; grep ^excused /host${STATE}/revert/state`);
    const output = await node.story(`install new\n${told.join("\n")}`);
    expect(output.match(/true|false/g)).toEqual(Object.values(LINES).map(String));
  });

  test("judges by exits alone if the endpoint did not answer before, and finds a configured port", async () => {
    const node = await kubeadmNode();
    node.write(`${FAKE}/health`, "10999 200\n");
    expect(await succeeds(node.arm())).toContain("only exits count");
    await node.story("install new; start; health 500; each 5; install old");
    expect(node.outcome()).toBe("disarmed");

    node.write(`${FAKE}/health`, "10999 200\n");
    node.write("/var/lib/kubelet/config.yaml", "healthzPort: 10999\n");
    await succeeds(node.arm());
    await node.story("install new; start; health 500 10999; each 5");
    expect(node.outcome()).toBe("reverted");
  });

  test("reads the endpoint with wget where there is no curl", async () => {
    const node = rancherNode();
    fs.rmSync(node.path("/usr/local/bin/curl"));
    node.standIn(
      "/usr/bin/wget",
      `read -r _ status <${FAKE}/health; echo "  HTTP/1.1 $status Any" >&2; [ $status = 200 ]`,
    );
    await succeeds(node.arm());
    await node.story("install new; start; health 500; each 5");
    expect(node.outcome()).toBe("reverted");
  });

  test("runs the program only when its file has changed", async () => {
    const node = rancherNode();
    await succeeds(node.arm());
    node.standIn("/srv/new", `echo asked >>/run/calls; echo ${node.versions.new}`);
    await node.story("install new; each 4 crash");
    expect(node.calls()).toEqual(["asked"]);
  });
});
