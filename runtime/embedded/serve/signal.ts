/** Gives the name of the signal that asks the process to stop. */
export function untilSignal(): Promise<string> {
  return new Promise((resolve) => process.once("SIGTERM", resolve).once("SIGINT", resolve));
}
