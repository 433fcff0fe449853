import { isUtf8 } from "node:buffer";
import { z } from "zod";

/** A column that was selected `CAST(… AS BLOB)`. Given text that damage has left invalid, libsql aborts the process. */
export const storedText = z
  .custom<Buffer>((bytes) => Buffer.isBuffer(bytes) && isUtf8(bytes))
  .transform((bytes) => bytes.toString());
