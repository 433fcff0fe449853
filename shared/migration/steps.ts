import { abortsBelongToVersions } from "./aborted-versions.ts";
import { lockOutOlderVersions } from "./lock-out.ts";
import type { Step } from "./step.ts";

/** In order. */
export const STEPS: Step[] = [lockOutOlderVersions, abortsBelongToVersions];
