import common from "../distributions/common/common.sh";
import type { Script } from "../distributions/distribution.ts";

export const OS_SCRIPTS: Record<"pull" | "prepare" | "upgrade", Script> = {
  pull: [common],
  prepare: [common],
  upgrade: [common],
};
