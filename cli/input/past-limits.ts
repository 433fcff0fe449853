import {
  formatLimit,
  MAX_ALIASES,
  MAX_FILE_BYTES,
  MAX_NESTING,
  MAX_RESOURCE_BYTES,
} from "../../shared/model/limits.ts";
import { PastLimit } from "./findings.ts";

export function fileTooLarge(): PastLimit {
  return new PastLimit(`is larger than the limit of ${formatLimit(MAX_FILE_BYTES)} for a file; split it`);
}

export function resourceTooLarge(line: number): PastLimit {
  const limit = formatLimit(MAX_RESOURCE_BYTES);
  return new PastLimit(`this resource is larger than the limit of ${limit}; put large content in an image`, line);
}

export function nestedTooDeeply(line: number): PastLimit {
  return new PastLimit(`goes past the limit of ${MAX_NESTING} levels of nesting; look for unclosed brackets`, line);
}

export function tooManyAliases(line: number): PastLimit {
  // Not toLocaleString: loading a locale takes longer than reading most files.
  const limit = String(MAX_ALIASES).replace(/\B(?=\d{3}$)/, ",");
  return new PastLimit(`goes past the limit of ${limit} YAML aliases in a file, counting those inside an alias`, line);
}

export function aliasesTooLarge(line: number): PastLimit {
  return new PastLimit(`its aliases expand past the limit of ${formatLimit(MAX_FILE_BYTES)} for a file`, line);
}
