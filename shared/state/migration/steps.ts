import { abortsBelongToVersions } from "./aborted-versions.ts";
import { lockOutOlderVersions } from "./lock-out.ts";
import { makeRunsPrivate } from "./private-runs.ts";
import { sealSecrets } from "./seal-secrets.ts";
import type { Step } from "./step.ts";

/** In order. */
export const STEPS: Step[] = [lockOutOlderVersions, sealSecrets, abortsBelongToVersions, makeRunsPrivate];
