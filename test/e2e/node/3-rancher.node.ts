// Neither k3s nor RKE2 runs here. A stand-in has their name, their version and their unit, under the worker's real
// systemd, and the Jobs that fleetroll would make for such a node run as real pods.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterEach, expect, it } from "vitest";
import { buildJob } from "../../../shared/engine/jobs/plan-job.ts";
import { recipeRevision } from "../../../shared/engine/recipe-plan.ts";
import { scratchFolder } from "../../support/processes.ts";
import { PORTS } from "./guest-files.ts";
import { keptLayers, layerOf } from "./images.ts";
import { useNodes } from "./nodes.ts";
import { push } from "./registry.ts";
import { run, until } from "./tools.ts";

const { cluster, ssh, apply, get, kubectl, settled } = await useNodes();
const AFTER_MS = 30_000;
const BUILDS = { k3s: "+k3s1", rke2: "+rke2r1" };

const STAND_IN = `#include <stdio.h>
#include <string.h>
#include <unistd.h>
int main(int count, char **arguments) {
  if (count > 1 && !strcmp(arguments[1], "--version")) return !printf(NAME " version " VERSION " (stand-in)\\n");
  if (*FATAL) return fprintf(stderr, "level=fatal msg=\\"%s\\"\\n", FATAL), 1;
  for (;;) pause();
}`;

/** Pushes an upgrade image, which replaces the program and ends its process, as the real ones do. */
async function release(name: string, patch: string, fatal = ""): Promise<string> {
  const [version, program] = [patch + BUILDS[name], join(scratchFolder(), name)];
  const values = Object.entries({ NAME: name, VERSION: version, FATAL: fatal }).map(
    ([key, value]) => `-D${key}="${value}"`,
  );
  await run("gcc", ["-static", "-Os", ...values, "-x", "c", "-o", program, "-"], { stdin: STAND_IN });
  const path = `/host/usr/local/bin/${name}`;
  const text = `#!/bin/sh\nset -e\ncp /opt/${name} ${path}.new\nmv ${path}.new ${path}\nkill $(pidof ${name}) || true\n`;
  const { libc, busybox } = keptLayers(cluster.folder);
  const layers = [libc, busybox, await layerOf({ [`opt/${name}`]: program, "bin/upgrade.sh": { text } })];
  const image = { name: `rancher/${name}-upgrade:${version.replace("+", "-")}`, layers };
  await push(cluster.wiring.services[PORTS.registry], { ...image, config: { Entrypoint: ["/bin/upgrade.sh"] } });
  return version;
}

let serial = 0;

/** Gives the exit code and the log of the step's pod. */
async function runStep(distribution: string, version: string, step: string, { rollback = undefined, ...given }) {
  const { plan } = recipeRevision({}, { distribution, part: "node", role: "workers", version, rollback, alone: false });
  const [name, node] = [`stand-in-${Date.now()}-${serial++}`, { name: "worker", labels: {} }];
  await apply(buildJob({ plan, version, hash: "hash", node, step, name, backoffLimit: 0, ...given }));
  const place = ["-n", "system-upgrade", "-l", `job-name=${name}`];
  const code = await until(
    async () => (await get("pods", ...place)).items[0].status.containerStatuses[0].state.terminated.exitCode,
  );
  return { code, log: await until(() => kubectl("logs", ...place, "--tail=50")) };
}

async function install(name: string): Promise<string> {
  const version = await release(name, "v1.34.2");
  await apply({ apiVersion: "v1", kind: "Namespace", metadata: { name: "system-upgrade" } });
  expect(await runStep(name, version, "upgrade", {})).toMatchObject({ code: 0 });
  const service = `ExecStart=/usr/local/bin/${name} agent\nKillMode=process\nRestart=always\nRestartSec=5s`;
  const unit = `[Service]\n${service}\n[Install]\nWantedBy=multi-user.target\n`;
  await ssh.worker(`cat >/etc/systemd/system/${name}-agent.service && systemctl enable --now ${name}-agent`, unit);
  return version;
}

async function upgrade(name: string, from: string, version: string) {
  const run = { id: `run-${Date.now()}`, from, revert: { afterMs: AFTER_MS } };
  expect(await runStep(name, version, "prepare", { run })).toEqual({
    code: 0,
    log: expect.stringContaining(`back to ${from}`),
  });
  expect(await runStep(name, version, "upgrade", { run })).toMatchObject({ code: 0 });
  return run;
}

/** The version of the process that runs, which may differ from that of the file. */
const running = (name: string) => ssh.worker(`/proc/$(systemctl show -p MainPID --value ${name}-agent)/exe --version`);
const timers = () => ssh.worker("ls /etc/systemd/system | grep fleetroll || true");

afterEach(() =>
  ssh.worker(`for name in k3s rke2; do
    systemctl disable --now $name-agent; rm -f /etc/systemd/system/$name-agent.service /usr/local/bin/$name; done`),
);

it.each(["k3s", "rke2"])("reverts a %s that keeps exiting, once, and does not install it again", async (name) => {
  const from = await install(name);
  const version = await release(name, "v1.34.3", "flag provided but not defined: -gone");
  const run = await upgrade(name, from, version);
  // A power cut, which only the timer's files outlast.
  if (name === "rke2") {
    await ssh.worker("sync; systemd-run --on-active=1 --timer-property=AccuracySec=1 systemctl reboot -ff");
    await sleep(10_000);
    expect(await until(timers)).toContain("fleetroll-revert.timer");
  }

  await until(async () => expect([await running(name), await timers()]).toEqual([expect.stringContaining(from), ""]));

  await settled();
  expect(await runStep(name, version, "upgrade", { run })).toEqual({ code: 66, log: expect.stringContaining("-gone") });
  expect(await running(name)).toContain(from);
});

it("does not revert a k3s that only lacks its server, and rolls it back when told to", async () => {
  const from = await install("k3s");
  const version = await release("k3s", "v1.34.4", "failed to get CA certs: connection refused");
  await upgrade("k3s", from, version);

  await sleep(3 * AFTER_MS);

  expect([await ssh.worker("k3s --version"), await timers()]).toEqual([
    expect.stringContaining(version),
    expect.stringContaining(".timer"),
  ]);
  for (const step of ["prepare", "upgrade"]) {
    const run = { id: "rollback", from: version, saved: true };
    expect(await runStep("k3s", from, step, { rollback: true, run })).toMatchObject({ code: 0 });
  }
  await until(async () => expect([await running("k3s"), await timers()]).toEqual([expect.stringContaining(from), ""]));
});
