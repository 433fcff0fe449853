const KIB = 1024;
const MIB = 1024 * KIB;

export const MAX_FILE_BYTES = 16 * MIB;
/** Bounds the time and memory that parsing a file takes. 10,000 Clusters of 24 lines have 0.9 million, or 1.3 as JSON. */
export const MAX_YAML_TOKENS = 2_000_000;
/** Documents and the items of Lists, of any kind, in one file. */
export const MAX_FILE_RESOURCES = 50_000;
/** Maps and lists in one file. Each takes far more memory than a token. A Cluster has about 10. */
export const MAX_YAML_COLLECTIONS = 250_000;
/** Measured as compact JSON. */
export const MAX_RESOURCE_BYTES = 256 * KIB;
export const MAX_REQUEST_BYTES = 4 * MIB;
/** A request that is sent compressed, once it is unpacked. It may have no more values than a plain one could. */
export const MAX_UNPACKED_BYTES = 16 * MIB;
export const MAX_REQUEST_VALUES = MAX_REQUEST_BYTES / 2;
export const MAX_NESTING = 64;
export const MAX_ALIASES = 1000;
export const MAX_CLUSTER_NODES = 5000;

/** A limit as messages and the manual name it, such as `16 MiB`. */
export function formatLimit(bytes: number): string {
  return bytes >= MIB ? `${bytes / MIB} MiB` : `${bytes / KIB} KiB`;
}

/** Checks the text before it is parsed, since parsing takes memory for each value, and later steps recurse. */
export function exceedsJsonLimits(json: string, limits: { levels: number; values?: number }): boolean {
  const { levels, values = Number.POSITIVE_INFINITY } = limits;
  let [depth, count, inString] = [0, 0, false];
  for (let at = 0; at < json.length; at++) {
    const character = json[at];
    if (inString && character === "\\") at++;
    else if (character === '"') inString = !inString;
    else if (inString) continue;
    else if (character === "]" || character === "}") depth--;
    else if (character === ",") count++;
    else if (character === "[" || character === "{") [depth, count] = [depth + 1, count + 1];
    if (depth > levels || count > values) return true;
  }
  return false;
}
