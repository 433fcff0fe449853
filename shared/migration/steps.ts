import { lockOutOlderVersions } from "./lock-out.ts";
import type { Step } from "./step.ts";

/** In order. */
export const STEPS: Step[] = [lockOutOlderVersions];
