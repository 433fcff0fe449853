import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { createProgram } from "../../../cli/program.ts";
import { findBinary, skips, whatIsMissing } from "../../support/binaries.ts";
import { CliProcess } from "../../support/cli.ts";
import { useCli } from "../../support/fixtures.ts";
import { spawnOwned } from "../../support/processes.ts";

const RECORDER = { posix: 'fleetroll() { echo "$*" >>ran; }', fish: 'function fleetroll; echo "$argv" >>ran; end' };

/** Each is loaded as the manual says. */
const SHELLS = [
  { how: "by eval", name: "bash", flags: "--norc -i", load: `${RECORDER.posix}; eval "$(cat script)"` },
  {
    how: "by eval",
    name: "zsh",
    flags: "-f -i",
    load: `${RECORDER.posix}; autoload compinit; compinit -u; eval "$(cat script)"`,
  },
  {
    how: "from fpath",
    name: "zsh",
    flags: "-f -i",
    load: `${RECORDER.posix}; mkdir f; cp script f/_fleetroll; fpath+=($PWD/f); autoload compinit; compinit -u`,
  },
  {
    how: "from its folder",
    name: "fish",
    flags: "--no-config -i",
    load: `${RECORDER.fish}; mkdir f; cp script f/fleetroll.fish; set fish_complete_path $PWD/f`,
  },
];

/** Types each line, then Tab and Enter, on a terminal. Gives the arguments that `fleetroll` got. */
async function complete({ name, flags, load }, lines: string[]): Promise<string[]> {
  const cli = useCli();
  cli.write("script", (await cli.run(["completion", name])).stdout);
  cli.write("plans.yaml", "");
  cli.write("load", load);
  const env = { PATH: process.env.PATH, HOME: cli.folder, TERM: "dumb", SHELL: "/bin/sh" };
  const terminal = spawnOwned(
    findBinary("script"),
    ["-qec", `stty cols 400 rows 200; exec "${findBinary(name)}" ${flags}`, "/dev/null"],
    {
      cwd: cli.folder,
      env,
    },
  );
  const shell = new CliProcess(terminal);
  const type = async (line: string, turn: number) => {
    terminal.stdin.write(`${line}\recho turn-${turn}-"ended"\r`);
    await shell.waitFor(`turn-${turn}-ended`);
  };
  await type("source ./load", 0);
  for (const [index, line] of lines.entries()) await type(`fleetroll ${line}\t`, index + 1);
  terminal.stdin.write("exit\r");
  await once(terminal, "close");
  return readFileSync(join(cli.folder, "ran"), "utf8").trimEnd().split("\n");
}

/** Every command, and every long flag of its own, wherever leaving out the last letter leaves only that one. */
function everyName(command, before = ""): [string, string][] {
  const help = command.createHelp();
  const own = [...command.commands.map((each) => each.name()), ...command.options.map(({ long }) => long)];
  const all = [...own, "help", "--help", ...help.visibleGlobalOptions(command).map(({ long }) => long)];
  return [
    ...own
      .filter((name) => all.filter((other) => other.startsWith(name.slice(0, -1))).length === 1)
      .map((name) => [before + name.slice(0, -1), before + name]),
    ...command.commands.flatMap((each) => everyName(each, `${before}${each.name()} `)),
  ];
}

const VALUES = {
  "get cl": "get clusters",
  "get -o json dead": "get -o json dead-letters",
  "delete sec": "delete secret",
  "completion fi": "completion fish",
  "help appr": "help approve",
  "status up -o js": "status up -o json",
  "status up --output=js": "status up --output=json",
  "token create ci --role op": "token create ci --role operator",
  "status up --hom": "status up --home",
  "--home token stat": "--home token status",
  "--server https://example.com:7600 token rev": "--server https://example.com:7600 token revoke",
  "get -l ring=canary -y cl": "get -l ring=canary -y clusters",
  "apply -f pla": "apply -f plans.yaml",
  "apply --file=pla": "apply --file=plans.yaml",
  "restore pla": "restore plans.yaml",
};

/** No file is an Upgrade or a reason, a kind comes only first, and a flag belongs to its command. */
const UNCHANGED = ["status pla", "abort up --reason pla", "get clusters cl", "validate --kubec"];

for (const shell of SHELLS) {
  const absent = skips(`completion in ${shell.name}`, whatIsMissing(shell.name, "script"));
  describe.skipIf(absent)(`${shell.name}, loading the script ${shell.how},`, () => {
    test("completes every command and flag, their choices and files, and nothing else", async () => {
      const names = everyName(createProgram());
      expect(names.length).toBeGreaterThan(80);
      const cases = [...Object.entries(VALUES), ...UNCHANGED.map((line) => [line, line]), ...names];
      const ran = await complete(
        shell,
        cases.map(([typed]) => typed),
      );
      // zsh and fish put = after a flag that takes a value.
      expect(ran.map((line) => line.replace(/=$/, ""))).toEqual(cases.map(([, whole]) => whole));
    });
  });
}
