import type { Command } from "commander";
import { UserError } from "../../shared/errors.ts";
import { likelyOrAll } from "../../shared/text/suggest.ts";
import { quoted } from "../../shared/text/wording.ts";
import { bashScript } from "../completion/bash.ts";
import { fishScript } from "../completion/fish.ts";
import { outlinesOf } from "../completion/outline.ts";
import { zshScript } from "../completion/zsh.ts";
import { EXIT } from "../exit.ts";
import { print } from "../output/messages.ts";
import { SHELLS } from "../program/choices.ts";

const SCRIPTS = { bash: bashScript, zsh: zshScript, fish: fishScript };

export function completion(program: Command, given: string): number {
  const shell = SHELLS.find((name) => name === given);
  if (!shell) throw new UserError(`There is no completion for ${quoted(given)}. ${likelyOrAll(given, SHELLS)}`);
  print(SCRIPTS[shell](outlinesOf(program)));
  return EXIT.done;
}
