import { type BigIntStats, statSync } from "node:fs";
import { faultCode } from "./faults.ts";

/** Not `throwIfNoEntry`, which in newer versions of Node also passes over a file that stands in place of a folder. */
export function statIfThere(file: string): BigIntStats | undefined {
  try {
    return statSync(file, { bigint: true });
  } catch (error) {
    if (faultCode(error) === "ENOENT") return undefined;
    throw error;
  }
}
