import * as fs from "node:fs";
import { describe, expect, test } from "vitest";
import { NIGHTLY } from "../../../support/nightly.ts";
import { NO_NODE, OLD, PROGRAMS, STATE, succeeds } from "./kubeadm-node.ts";
import { FAKE, kubeadmNode, rancherNode, UNITS, withSnapshot } from "./revert-node.ts";

const FOLDERS = ["etc", "var", "usr/bin", "usr/local/bin"];
const CHANGERS = ["cp", "mv", "rm", "mkdir", "sync"];

/** A kill leaves only what is on disk, so one run that copies the node around each change gives every such state. */
const KEEP = `cd /; exec </dev/null >/dev/null 2>&1
  all=$(busybox find ${FOLDERS.join(" ")} -type d -o -links 1)
  to=/states/$({ busybox stat -c '%n %a' $all; busybox cat $all; } | busybox md5sum | busybox cut -c1-32)
  if busybox mkdir $to; then busybox tar -c --no-recursion $all | busybox tar -xC $to; echo $to >>/states/order; fi`;

const inPod = (script: string) => `
  around() { local status=0; command chroot /host /opt/keep; command "$@" || status=$?; command chroot /host /opt/keep; return $status; }
  ${[...CHANGERS, "chroot", "chmod", "touch"].map((name) => `${name}() { around ${name} "$@"; }`).join("\n")}
  ${script}`;

/** Calls `repeat` on each state that a kill of `first` could leave, or by day on a few. It must end as `first` does. */
async function survivesKills(node, first: () => Promise<unknown>, repeat: () => Promise<unknown>) {
  node.standIn("/opt/keep", `PATH=/usr/bin; ${KEEP}`);
  node.write("/states/order", "");
  for (const [name, real] of [
    ...CHANGERS.map((name) => [name, `/sbin/${name}`]),
    ["systemctl", "/usr/bin/systemctl"],
  ]) {
    node.standIn(
      `/usr/local/sbin/${name}`,
      `/opt/keep; PATH=/usr/bin:/sbin ${real} "$@"; status=$?; /opt/keep; exit $status`,
    );
  }
  await first();
  fs.rmSync(node.path("/usr/local/sbin"), { recursive: true });
  const own = () =>
    FOLDERS.flatMap((folder) =>
      fs.readdirSync(node.path(folder), { recursive: true }).map((name) => `/${folder}/${name}`),
    )
      .filter((name) => fs.lstatSync(node.path(name)).isFile() && fs.lstatSync(node.path(name)).nlink === 1)
      .sort();
  const files = () =>
    own()
      .filter((name) => !name.startsWith(FAKE) || /running|ticking/.test(name))
      .map((name) => [name, fs.statSync(node.path(name)).mode, node.read(name).replace(/"at":"[^"]*"/, "")]);
  const end = files();
  const states = node.read("/states/order").trim().split("\n");
  expect(states.length).toBeGreaterThan(5);
  for (const state of states.filter((_, index) => NIGHTLY || index % 6 === 3)) {
    for (const name of own()) fs.rmSync(node.path(name));
    fs.rmSync(node.path("/var"), { recursive: true });
    fs.cpSync(node.path(state), node.path("/"), { recursive: true });
    await repeat();
    expect(files(), `state ${states.indexOf(state)}`).toEqual(end);
  }
}

const NODES = {
  k3s: () => rancherNode({ role: "server" }),
  binaries: () => kubeadmNode(),
  deb: () => kubeadmNode({ kind: "deb" }),
  rpm: () => kubeadmNode({ kind: "rpm" }),
};
const nightly = <Case>(...cases: Case[]) => (NIGHTLY ? cases : []);
const upgrade = (node) => (node.program ? node.story("install new; start") : succeeds(node.job({})));

describe.skipIf(NO_NODE)("a kill between any two commands, and a second try", { timeout: 600_000 }, () => {
  test.each(["k3s", ...nightly("binaries", "deb", "rpm")])("of arming on %s ends as one try does", async (kind) => {
    const node = await NODES[kind]();
    // What an earlier run has left must go.
    await succeeds(node.arm({ run: { id: "run-0" } }));
    node.write(`${STATE}/saved/version`, "v1.30.0\n");
    await survivesKills(
      node,
      () => succeeds(node.arm({ edit: inPod })),
      () => succeeds(node.arm()),
    );
  });

  test.runIf(NIGHTLY)("of a server's apply saves what was there before the first", async () => {
    const node = await kubeadmNode({ role: "server" });
    await survivesKills(
      node,
      () => succeeds(node.job({ part: "apply", edit: inPod })),
      () => succeeds(node.job({ part: "apply" })),
    );
  });

  test.each([["k3s", "sqlite"], ...nightly(["k3s", "etcd"], ["binaries", "no"], ["deb", "no"], ["rpm", "no"])])(
    "of a revert on %s with %s snapshot ends as one try does",
    async (kind, snapshot) => {
      const node = await NODES[kind]();
      await succeeds(node.arm(snapshot === "no" ? {} : withSnapshot(node, snapshot)));
      await upgrade(node);
      if (snapshot === "sqlite") node.write("/var/lib/rancher/k3s/server/db/state.db", "newer");
      await node.story("each 5 crash; crash");
      await survivesKills(
        node,
        () => node.story("tick"),
        () => node.story("tick"),
      );
      expect([node.outcome(), node.has(`${UNITS}/fleetroll-revert.timer`)]).toEqual(["reverted", false]);
    },
  );

  test.each([
    ["k3s", "its image"],
    ...nightly(
      ["k3s", "its copy"],
      ...["binaries", "deb", "rpm"].flatMap((kind) => [
        [kind, "its copy"],
        [kind, "a mirror"],
      ]),
    ),
  ])("of a rollback on %s from %s ends as one try does", async (kind, source) => {
    const node = await NODES[kind]();
    if (source === "its copy") await succeeds(node.arm());
    if (source === "its image") node.write("../opt/k3s", node.read("/srv/old"));
    if (source === "a mirror") for (const name of PROGRAMS) node.mirror.publish(OLD, name);
    await upgrade(node);
    const rollBack = async (edit = String) => {
      await succeeds(node.rollBack({ step: "prepare", edit }));
      await succeeds(node.rollBack({ edit }));
    };
    await survivesKills(node, () => rollBack(inPod), rollBack);
  });
});
