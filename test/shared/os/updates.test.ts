import * as fs from "node:fs";
import { describe, expect, test } from "vitest";
import { AFTER, BEFORE, createManagedNode, LACKS, type Manager } from "./managers.ts";
import { ends } from "./node.ts";

const exclude = ["db-*"];
const filesIn = (folder: string) =>
  fs.readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());

for (const manager of ["apt", "dnf", "zypper"] as Manager[]) {
  describe.skipIf(LACKS[manager])(`real ${manager}`, () => {
    test("downloads, then installs all but what is left alone, and restarts and removes nothing", async () => {
      const node = await createManagedNode(manager);
      node.write("/etc/daemon.conf", "edited\n");
      const settings = () =>
        filesIn(node.path("/etc"))
          .filter(({ name }) => !name.startsWith("daemon.conf"))
          .map(({ parentPath, name }) => [name, fs.readFileSync(`${parentPath}/${name}`, "utf8")]);
      const before = settings();

      const pulled = await ends(0, node.step("pull", { exclude }));
      expect(await node.versions()).toEqual(BEFORE);
      node.repository.broken = /\.(deb|rpm)$/;
      const installed = await ends(0, node.step("prepare", { exclude }));

      expect(await node.versions()).toEqual(AFTER);
      expect(installed).toMatch(/\npackages: daemon image image-abi2 ssl\nchanged: 4\nNo reboot is due.\n$/);
      expect(pulled + installed).not.toContain("s3cret");
      expect(node.calls()).toEqual([]);
      expect(node.read("/etc/daemon.conf")).toBe("edited\n");
      expect(settings()).toEqual(before);
      expect(filesIn(node.path("/var/cache")).filter(({ name }) => /\.(deb|rpm)$/.test(name))).toEqual([]);
      expect(node.has("/var/cache/fleetroll-os")).toBe(false);
      expect(node.list("/var/lib/fleetroll/os")).toEqual(["before", "lock"]);
    });

    test("installs only security updates, with no pull before", async () => {
      const node = await createManagedNode(manager);
      const output = await ends(0, node.step("prepare", { updates: "security" }));
      // An advisory names the oldest version with the fix, and the rpm managers then take the newest.
      expect(await node.versions()).toEqual({ ...BEFORE, ssl: manager === "apt" ? "2" : "3" });
      expect(output).toContain("\nchanged: 1\n");
    });

    test("refuses security updates from repositories that do not mark them", async () => {
      const node = await createManagedNode(manager, { advisories: false });
      expect(await node.step("pull", { updates: "security" })).toMatchObject({
        code: 65,
        lastLine: expect.stringMatching(/do not say which updates are for security.* set os.updates to all\.$/),
      });
    });

    test("fails on a package that cannot be downloaded, and then on stale indexes", async () => {
      const node = await createManagedNode(manager);
      node.repository.broken = /ssl/;
      const download = await node.step("pull");
      expect(download).toMatchObject({ code: 1, lastLine: expect.stringMatching(/^Could not download the updates/) });
      node.repository.broken = /./;
      const refresh = await node.step("prepare");
      expect(refresh).toMatchObject({
        code: 1,
        lastLine: expect.stringMatching(/^Could not refresh the repositories/),
      });
      expect(download.output + refresh.output).not.toContain("s3cret");
      expect(await node.versions()).toEqual(BEFORE);
    });

    test("finishes an installation that was killed halfway, and counts all of it", async () => {
      const node = await createManagedNode(manager);
      const kill = new AbortController();
      void node.hang().then(() => kill.abort());
      const first = await node.step("prepare", { exclude, signal: kill.signal });
      expect(first.code, first.output).toBe(null);
      expect(await node.versions()).not.toEqual(BEFORE);
      expect(await ends(0, node.step("prepare", { exclude }))).toContain("\nchanged: 4\n");
      expect(await node.versions()).toEqual(AFTER);
      expect(node.calls()).toEqual([]);
    });
  });
}

describe.skipIf(LACKS.apt)("only apt", () => {
  test("keeps to the node's own pins, also for security updates", async () => {
    const node = await createManagedNode("apt");
    node.write("/etc/apt/preferences", "Package: daemon\nPin: version 1\nPin-Priority: 1001\n");
    node.write("/etc/apt/preferences.d/ssl", "Package: ssl\nPin: version 2\nPin-Priority: -1\n");
    node.write("/etc/apt/preferences.d/kubelet", "Package: kubelet\nPin: version 2\nPin-Priority: 1001\n");
    expect(await node.step("prepare", { updates: "security" })).toMatchObject({ code: 0, changed: 0 });
    await ends(0, node.step("prepare", { exclude }));
    expect(await node.versions()).toEqual({ ...AFTER, daemon: "1" });
  });

  test("keeps back an update whose new dependency is excluded, and counts each run by itself", async () => {
    const node = await createManagedNode("apt");
    expect(await node.step("prepare", { exclude: ["image-abi?", "db-*"] })).toMatchObject({ code: 0, changed: 2 });
    expect(await node.versions()).toEqual({ ...BEFORE, daemon: "2", ssl: "3" });
    expect(await node.step("prepare", { run: "run-2" })).toMatchObject({ code: 0, changed: 3 });
    expect(await node.step("prepare", { run: "run-3" })).toMatchObject({ code: 0, changed: 0 });
  });

  test("waits for a dpkg that is running, and repairs what it leaves", async () => {
    const node = await createManagedNode("apt");
    const hanging = node.hang();
    const kill = new AbortController();
    const other = node.shell("apt-get update; apt-get install -y daemon", { signal: kill.signal }).catch(() => {});
    await hanging;
    await ends(0, node.step("pull"));
    const output = await ends(
      0,
      node.step("prepare", {
        exclude,
        edit: (script) => script.replace("sleep 5", "sleep 0.1"),
        onOutput: (soFar) => soFar.includes("Waiting for another package manager") && kill.abort(),
      }),
    );
    await other;
    expect(output).toContain("Waiting for another package manager");
    expect(await node.versions()).toEqual(AFTER);
  });

  test("installs a package again that was half unpacked", async () => {
    const node = await createManagedNode("apt");
    const status = node.read("/var/lib/dpkg/status");
    node.write(
      "/var/lib/dpkg/status",
      status.replace(/(Package: ssl\nStatus: install) .*/, "$1 reinstreq half-installed"),
    );
    expect(await ends(0, node.step("prepare", { exclude }))).toContain("Finishing an installation");
    expect(await node.versions()).toEqual(AFTER);
  });
});
