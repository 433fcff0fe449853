import { expect, test } from "vitest";
import { createProgram } from "../../cli/program.ts";
import { codeIn, filesIn, PAGES, read } from "./pages.ts";

const program = createProgram();
const commandNamed = (parent, name) => parent.commands.find((command) => command.name() === name);
const flagsOf = (command) => ["-h", "--help", ...command.options.flatMap(({ short, long }) => [short, long])];

/** The words after `fleetroll`, wherever it is typed as a command. */
function callsIn(lines) {
  return lines.flatMap((line) =>
    [...line.matchAll(/(?:^\s*|[|&;$] +|\$\()(?:\w+=\S+ )*(?:fleetroll|npm start --) ([^|&;#>)]+)/g)].map(([, words]) =>
      words.match(/"[^"]*"|'[^']*'|[^\s[\]]+/g),
    ),
  );
}

function unknownIn(words) {
  const unknown = [];
  const flags = flagsOf(program);
  let command = program;
  let isValue = false;
  for (const word of words) {
    if (/^--?[a-z]/i.test(word)) {
      const [flag] = word.split("=");
      if (!flags.includes(flag)) unknown.push(flag);
      isValue = flag === word && command.options.some(({ long, required }) => long === flag && required);
      continue;
    }
    if (!isValue && command.commands.length > 0) {
      command = commandNamed(command, word);
      if (!command) return word === "help" ? unknown : [...unknown, word];
      flags.push(...flagsOf(command));
    }
    isValue = false;
  }
  return unknown;
}

const unknownAmong = (lines) => callsIn(lines).flatMap(unknownIn);

test.each(PAGES)("every command and flag that %s shows exists", (page) => {
  expect(unknownAmong(codeIn(read(page)))).toEqual([]);
});

test("so does each in the comments of the examples", () => {
  const comments = filesIn("examples", ".yaml").flatMap((file) => read(file).match(/(?<=^#) {2,}.*/gm) ?? []);
  expect(callsIn(comments)).not.toEqual([]);
  expect(unknownAmong(comments)).toEqual([]);
});

test("an unknown command, or another command's flag, is noticed", () => {
  const markdown = [
    "Use `fleetroll undo run`, or `cat x | fleetroll validate -f - --timeout=1s`.",
    "```sh\nnpm start -- run -f x --force # --fine\nfleetroll --home x status run [--watch]\n```",
  ].join("\n");
  expect(unknownAmong(codeIn(markdown))).toEqual(["--force", "undo", "--timeout"]);
});

test("the reference gives each flag only to commands that have it", () => {
  const sections = read("docs/reference/commands.md").split(/^### /m).slice(1);
  const calls = sections.flatMap((section) => {
    const name = section.split("\n", 1)[0].split(" ");
    return (section.match(/(?<=^- `(-\w, )?)--[\w-]+/gm) ?? []).map((flag) => [...name, flag]);
  });
  expect(calls).toContainEqual(["token", "create", "--role"]);
  expect(calls.flatMap(unknownIn)).toEqual([]);
});

test("the manual shows every command", () => {
  const shown = PAGES.flatMap((page) => callsIn(codeIn(read(page)))).map(([name]) => name);
  expect(program.commands.map((command) => command.name()).filter((name) => !shown.includes(name))).toEqual([]);
});
