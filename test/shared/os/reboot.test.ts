import { describe, expect, test } from "vitest";
import { NO_ROOT } from "../distributions/scripts/root.ts";
import { createNode, ends, type Node } from "./node.ts";

const check = (node: Node, run?: string) => node.step("prepare", { updates: "none", run });
const REBOOT = expect.stringMatching(/^systemd-run .*--on-active=10 .* \/usr\/bin\/systemctl reboot$/);

describe.skipIf(NO_ROOT)("a reboot is due", () => {
  test.each(["/run/reboot-required", "/run/reboot-needed"])("with %s, whatever os.reboot says", async (flag) => {
    const node = createNode();
    expect(await check(node)).toMatchObject({ code: 0, output: "changed: 0\nNo reboot is due.\n" });
    node.write(flag, "");
    expect(await node.step("prepare", { updates: "none", reboot: "never" })).toMatchObject({
      code: 75,
      output: `changed: 0\nA reboot is due: ${flag} exists.\n`,
    });
  });

  test.each([
    ["6.1.0-9-amd64", "6.1.0-18-amd64", 75],
    ["6.1.0-18-amd64", "6.1.0-9-amd64", 0],
    ["6.1.0-18-amd64", "6.1.0-20-cloud-amd64", 0],
    ["6.1.0-18-amd64", "6.1.0-20-amd64.dpkg-tmp", 0],
    ["6.12.43+deb13-amd64", "6.12.48+deb13-amd64", 75],
    ["5.15.0-91-generic", "6.8.0-31-generic", 75],
    ["6.6.31+rpt-rpi-v8", "6.6.51+rpt-rpi-2712", 0],
    ["5.14.0-362.el9.x86_64", "5.14.0-362.8.1.el9_3.x86_64", 75],
    ["5.14.0-362.8.1.el9_3.x86_64", "5.14.0-362.el9.x86_64", 0],
    ["5.14.0-362.el9.x86_64", "5.14.0-427.el9.x86_64+debug", 0],
    ["5.14.0-362.el9.x86_64", "5.15.0-200.131.27.el9uek.x86_64", 0],
    ["5.14.21-150500.55.7-default", "5.14.21-150500.55.39-default", 75],
  ])("on kernel %s with %s installed: exit code %i", async (running, installed, code) => {
    const node = createNode();
    node.boot(running);
    for (const release of [running, installed, "0-rescue-9f8e7d"]) node.write(`/boot/vmlinuz-${release}`, "");
    await ends(code, check(node));
  });

  test("for a newer build of Debian's running kernel", async () => {
    const node = createNode();
    node.standIn("/usr/bin/dpkg-query", '[ "$4" = linux-image-6.1.0-18-amd64 ] && printf 6.1.76-2');
    node.standIn("/usr/bin/dpkg", '[ "$2 $3 $4" = "6.1.76-2 gt 6.1.76-1" ]');
    node.boot(undefined, "#1 SMP PREEMPT_DYNAMIC Debian 6.1.76-1 (2024-02-01)");
    await ends(75, check(node));
    node.boot(undefined, "#1 SMP PREEMPT_DYNAMIC Debian 6.1.76-2 (2024-02-09)");
    await ends(0, check(node));
  });

  test.each([
    ["dnf", 'echo "Reboot is required to fully utilize these updates."; exit 1', 75],
    ["dnf", 'echo "Reboot should not be necessary."', 0],
    ["dnf", 'echo "No such command: needs-restarting." >&2; exit 1', 0],
    ["zypper", '[ "$2" = needs-rebooting ] && exit 102', 75],
    ["zypper", "exit 0", 0],
  ])("if %s answers `%s`: exit code %i", async (program, answer, code) => {
    const node = createNode();
    node.standIn(`/usr/bin/${program}`, answer);
    await ends(code, check(node));
  });

  test("only once for a kernel that the node does not boot", async () => {
    const node = createNode();
    node.write("/boot/vmlinuz-6.1.0-20-amd64", "");
    await ends(0, node.step("upgrade"));
    await ends(75, check(node));
    node.boot();
    expect(await ends(0, check(node, "run-2"))).toMatch(
      /^warning: The node was rebooted for kernel 6.1.0-20-amd64, and still runs 6.1.0-18-amd64\./,
    );
    node.write("/boot/vmlinuz-6.1.0-21-amd64", "");
    await ends(75, check(node, "run-3"));
  });
});

describe.skipIf(NO_ROOT)("the reboot", () => {
  test("happens once in a run", async () => {
    const node = createNode();
    await ends(0, node.step("upgrade"));
    node.boot();
    expect(await node.step("upgrade")).toMatchObject({ code: 0, lastLine: "The node has already rebooted." });
    expect(node.calls()).toEqual([REBOOT]);
    await ends(0, node.step("upgrade", { run: "run-2" }));
    expect(node.calls()).toEqual([REBOOT, REBOOT]);
  });

  test("is asked for again after systemd did not take it", async () => {
    const node = createNode();
    const working = node.read("/usr/bin/systemd-run");
    node.standIn("/usr/bin/systemd-run", "exit 1");
    await ends(1, node.step("upgrade"));
    node.write("/usr/bin/systemd-run", working, 0o755);
    await ends(0, node.step("upgrade"));
    expect(node.calls()).toEqual([REBOOT]);
  });
});
