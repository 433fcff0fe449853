/** "unknown" is a check that could not be evaluated. It blocks, and never fails a cluster. */
export type CheckResult = { result: "pass" } | { result: "fail" | "unknown"; message: string };
