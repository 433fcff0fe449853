import { faultCode } from "../../shared/adapters/sqlite/faults.ts";
import { UserError } from "../../shared/errors.ts";

const CAUSES: Record<string, string> = {
  ENOENT: "there is no such file or folder",
  ENOTDIR: "a part of its path is not a folder",
  EISDIR: "it is a folder",
  EACCES: "you lack the permission",
  EPERM: "you lack the permission",
  EROFS: "its file system is read-only",
  ENOSPC: "the disk is full",
  EDQUOT: "your disk quota is used up",
};

/** For a call to the file system, and nothing else. */
export function onFile<T>(verb: "read" | "write", file: string, call: () => T): T {
  try {
    return call();
  } catch (error) {
    const code = faultCode(error);
    if (error instanceof UserError || code === undefined) throw error;
    throw new UserError(`Cannot ${verb} ${file}: ${CAUSES[code] ?? code}.`);
  }
}
