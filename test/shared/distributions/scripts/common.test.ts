import * as fs from "node:fs";
import { describe, expect, test } from "vitest";
import common from "../../../../shared/distributions/common/common.sh";
import { createRoot, NO_ROOT } from "./root.ts";

const withCommon = (text) => ({ part: "download", edit: () => `${common}\n${text}` });

describe.skipIf(NO_ROOT)("what every node script starts with", () => {
  test("a refusal exits with 65, and its reason comes last", async () => {
    const result = await createRoot().run(withCommon('log one; refuse "No. Do this."; log two'));
    expect(result).toMatchObject({ code: 65, output: "one\nNo. Do this.\n" });
  });

  test("the node's own program runs, not busybox's of that name, and without the pod's variables", async () => {
    const root = createRoot();
    root.standIn("/opt/bin/wget", 'echo "the node\'s: $1 [$BINARIES_URL]"');
    const result = await root.run(withCommon('on_host wget "a b"; host_program wget; host_has rpm || log "no rpm"'));
    expect(result.output).toBe("the node's: a b []\n/opt/bin/wget\nno rpm\n");
  });

  test("a path is followed through the node's links, and never into the pod", async () => {
    const root = createRoot();
    root.write("/my disk/lib/file", "");
    fs.symlinkSync("/my disk/lib", root.path("/var/absolute"));
    fs.symlinkSync("../../../var/./absolute/", root.path("/etc/relative"));
    fs.symlinkSync("loop", root.path("/loop"));
    const paths = ["/etc/relative/file", "/var/absolute//not/yet", "/var/absolute/..", "/..", "/loop"];
    const { output } = await root.run(withCommon(paths.map((path) => `real ${path}`).join("\n")));
    expect(output).toBe("/my disk/lib/file\n/my disk/lib/not/yet\n/my disk\n/\n/loop\n");
  });

  test("the throwaway root shows neither this machine's files nor its processes", async () => {
    const script = `[ ! -e /etc/passwd ]; [ ! -e /host/etc/passwd ]; cat /proc/[0-9]*/comm | sort -u`;
    expect(await createRoot().run(withCommon(script))).toMatchObject({
      code: 0,
      output: expect.not.stringMatching(/node/),
    });
  });
});
