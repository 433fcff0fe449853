const KIB = 1024;
const MIB = 1024 * KIB;

export const MAX_FILE_BYTES = 16 * MIB;
/** Measured as compact JSON. */
export const MAX_RESOURCE_BYTES = 256 * KIB;
export const MAX_REQUEST_BYTES = 4 * MIB;
export const MAX_NESTING = 64;
export const MAX_ALIASES = 1000;
export const MAX_CLUSTER_NODES = 5000;

/** A limit as messages and the manual name it, such as `16 MiB`. */
export function formatLimit(bytes: number): string {
  return bytes >= MIB ? `${bytes / MIB} MiB` : `${bytes / KIB} KiB`;
}
