import { writeFileSync } from "node:fs";
import fc from "fast-check";
import { expect, it } from "vitest";
import { readResources } from "../../../../cli/input/read-resources.ts";
import { UserError } from "../../../../shared/errors.ts";
import { filesIn, read } from "../../../docs/pages.ts";
import { fileOf, PLAN, SECRET, UPGRADE } from "../files.ts";
import { nearMisses, runs } from "./near-misses.ts";

const EXAMPLES = filesIn("examples", ".yaml").map((file) => read(file).replaceAll(/^ *#.*\n/gm, ""));
const PIECES = [
  ...["\n---\n", "\n...\n", "\n  ", "\n- ", ": ", "? ", " #", " |\n", " >-\n", "\r", "\ufeff", "%YAML 1.1\n", "<<: "],
  ...["&a ", "*a ", "!!binary ", "!!set ", "!x ", "__proto__: ", "${A}", "${A:=", "{{", "~", "1e999", ".nan", "0o"],
  ..."[]{},\"'\\",
];

it("any damage to a file is read, or refused with the file's name", async () => {
  const file = fileOf("");
  const verdicts = new Set();
  const texts = nearMisses([PLAN, UPGRADE, `${SECRET}data: {a: YQ==}\n`, ...EXAMPLES], PIECES);
  await fc.assert(
    fc.asyncProperty(texts, async (text) => {
      writeFileSync(file, text);
      const outcome = await readResources({ file: [file], set: ["A=1"] }).catch((error) => error);
      verdicts.add(outcome instanceof Error);
      if (!(outcome instanceof Error)) return;
      if (!(outcome instanceof UserError)) throw outcome;
      expect(outcome.message).toContain(file);
    }),
    runs(200),
  );
  expect(verdicts).toEqual(new Set([true, false]));
});
