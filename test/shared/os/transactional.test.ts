import * as fs from "node:fs";
import { describe, expect, test } from "vitest";
import { AFTER, BEFORE, createManagedNode, LACKS } from "./managers.ts";
import { ends } from "./node.ts";

/**
 * Like the real one, it takes options only before the command, asks questions for `pkg` unless told not to, starts from
 * the running snapshot without --continue, and runs zypper with the new snapshot as its root, which sees /var/cache.
 */
const TRANSACTIONAL_UPDATE = `set -e; base=$(cat /run/snapshot); yes=
while :; do
  case $1 in
    -n | --non-interactive) yes=-y ;;
    -c | --continue) base=$(cat /.snapshots/default) ;;
    --no-selfupdate) ;;
    up) [ $# = 1 ] || { echo "Syntax: transactional-update [option...]"; exit 1; }; yes=-y; break ;;
    pkg) shift; [ $# -gt 1 ]; break ;;
    *) echo "Syntax: transactional-update [option...]"; exit 1 ;;
  esac
  shift
done
command=$1; shift
next=$(($(cat /.snapshots/default) + 1)); root=/.snapshots/$next/snapshot
rm -rf /.snapshots/$next; cp -r /.snapshots/$base /.snapshots/$next; cp -r /var/cache $root/var
zypper -R $root --xmlout $command -y --dry-run "$@" >/tmp/dry-run || true
if grep -q 'packages-to-change="0"' /tmp/dry-run; then echo "zypper: nothing to update"; exit; fi
zypper -R $root $command $yes "$@"
rm -r $root/var/cache
echo $next >/.snapshots/default`;

async function createTransactionalNode() {
  const node = await createManagedNode("zypper");
  for (const folder of ["etc", "var/lib/rpm"]) {
    fs.cpSync(node.path(folder), node.path(`/.snapshots/1/snapshot/${folder}`), { recursive: true });
  }
  node.write("/.snapshots/default", "1");
  node.write("/run/snapshot", "1");
  node.standIn("/usr/sbin/transactional-update", TRANSACTIONAL_UPDATE);
  node.standIn(
    "/usr/sbin/btrfs",
    'echo "ID 270 gen 9 top level 266 path @/.snapshots/$(cat /.snapshots/default)/snapshot"',
  );
  node.standIn("/usr/bin/findmnt", 'echo "/@/.snapshots/$(cat /run/snapshot)/snapshot"');
  return node;
}

// A snapshot has no shell here for the package's script.
const options = { readOnly: ["/usr"], exclude: ["db-*", "daemon"] };

describe.skipIf(LACKS.zypper)("transactional-update, over real zypper", () => {
  test("installs into a snapshot, which needs a reboot until it runs", async () => {
    const node = await createTransactionalNode();
    await ends(0, node.step("pull", options));
    for (const _try of [1, 2]) {
      const output = await ends(75, node.step("prepare", options));
      expect(output).toContain("\nchanged: 3\nA reboot is due: snapshot 2 is not booted yet.\n");
    }
    expect(await node.versions()).toEqual(BEFORE);
    expect(await node.versions("/.snapshots/2/snapshot")).toEqual({ ...AFTER, daemon: "1" });
    node.write("/run/snapshot", "2");
    await ends(0, node.step("prepare", { ...options, updates: "none" }));
  });

  test("installs only the security patches that leave Kubernetes alone", async () => {
    const node = await createTransactionalNode();
    const output = await ends(75, node.step("prepare", { ...options, updates: "security" }));
    expect(output).toMatch(/^warning: Kept back.* fix-kubelet\.$/m);
    expect(await node.versions("/.snapshots/2/snapshot")).toEqual({ ...BEFORE, ssl: "3" });
  });

  test("is not used on a root that can be written", async () => {
    const node = await createTransactionalNode();
    await ends(0, node.step("prepare", { exclude: ["db-*"] }));
    expect(await node.versions()).toEqual(AFTER);
  });
});
