import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";
import { Writable } from "node:stream";
import { UserError } from "../../shared/errors.ts";
import { readAtMost, TooLarge } from "../../shared/http/body.ts";
import { decodeText } from "../../shared/text/decode.ts";
import { EXIT } from "../exit.ts";
import { fileError } from "./file.ts";

const MAX_FILE_BYTES = 4096;

/** The same words must unlock a backup whichever editor, shell or keyboard they come through. */
function normalisePassphrase(text: string, source: string): string {
  const passphrase = text.trim().normalize("NFKC");
  if (passphrase === "") throw new UserError(`${source} is empty.`);
  if (/[\r\n]/.test(passphrase)) throw new UserError(`${source} has several lines. A passphrase is one line.`);
  // Every byte that is not UTF-8 becomes this one character, so many passphrases would be the same.
  if (passphrase.includes("\ufffd")) throw new UserError(`${source} is not text in UTF-8. Save it in that encoding.`);
  return passphrase;
}

/** It may be a pipe, as with `<(pass show fleet)`. */
async function fromFile(file: string): Promise<string> {
  // The name is left out, since it may be the passphrase itself, given by mistake.
  const source = "The file of --passphrase-file";
  const bytes = await readAtMost(createReadStream(file, { end: MAX_FILE_BYTES }), MAX_FILE_BYTES).catch(
    (error: unknown) => {
      if (error instanceof TooLarge)
        throw new UserError(`${source} is over 4 KiB. It should hold only the passphrase.`);
      throw fileError("read", "the file of --passphrase-file", error);
    },
  );
  const text = decodeText(bytes);
  if (text.includes("\0")) throw new UserError(`${source} is not text. It should hold the passphrase, on one line.`);
  return normalisePassphrase(text, source);
}

async function prompt(questions: string[]): Promise<string[]> {
  // Readline turns the terminal's echo off, and its own goes nowhere.
  const output = new Writable({ write: (_chunk, _encoding, done): void => done() });
  const reader = createInterface({ input: process.stdin, output, terminal: true, historySize: 0 });
  reader.on("SIGINT", () => {
    reader.close();
    process.stderr.write("\n");
    process.exit(EXIT.interrupted);
  });
  const lines = reader[Symbol.asyncIterator]();
  const answers: string[] = [];
  try {
    for (const question of questions) {
      process.stderr.write(question);
      const line = await lines.next();
      process.stderr.write("\n");
      answers.push(normalisePassphrase(line.done ? "" : line.value, "The passphrase"));
    }
    return answers;
  } finally {
    reader.close();
  }
}

/** A new one is typed twice. */
export async function readPassphrase(file: string | undefined, use: "new" | "existing"): Promise<string> {
  if (file !== undefined) return fromFile(file);
  const variable = process.env.FLEETROLL_PASSPHRASE;
  if (variable !== undefined) return normalisePassphrase(variable, "FLEETROLL_PASSPHRASE");
  if (!process.stdin.isTTY || !process.stderr.isTTY) {
    throw new UserError(
      "This needs a passphrase, and there is no terminal to ask on. Put it in FLEETROLL_PASSPHRASE, or give --passphrase-file.",
    );
  }
  const [first = "", repeated = first] = await prompt(
    use === "new" ? ["New passphrase: ", "Once more: "] : ["Passphrase: "],
  );
  if (first !== repeated) throw new UserError("The two passphrases differ. Nothing was written.");
  return first;
}
