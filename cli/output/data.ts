import { escapeControls } from "../../shared/text/escape-controls.ts";

/** Prints to stdout, safe for a terminal and with nothing lost. Resolves once the text has been handed over. */
export async function printData(value: unknown, format: "json" | "yaml"): Promise<void> {
  // Loaded on demand, so that commands which print no YAML start faster.
  const text =
    format === "json" ? `${JSON.stringify(value, null, 2)}\n` : (await import("./yaml-text.ts")).toYaml(value);
  await new Promise<void>((resolve) => process.stdout.write(escapeControls(text), () => resolve()));
}
