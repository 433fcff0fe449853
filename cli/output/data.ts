import { escapeControls } from "./plain-text.ts";

async function toYaml(value: unknown): Promise<string> {
  const { Document, visit } = await import("yaml");
  // Quoted for YAML 1.1 too, where kubectl would read a bare `yes` or `0755` as something else.
  const document = new Document(value, { compat: "yaml-1.1", aliasDuplicateObjects: false });
  visit(document, {
    Scalar(_key, scalar): void {
      // Only between double quotes does an escape mean its character.
      if (typeof scalar.value === "string" && escapeControls(scalar.value) !== scalar.value)
        scalar.type = "QUOTE_DOUBLE";
    },
  });
  return document.toString({ lineWidth: 0 });
}

/** Prints to stdout, safe for a terminal and with nothing lost. Resolves once the text has been handed over. */
export async function printData(value: unknown, format: "json" | "yaml"): Promise<void> {
  const text = format === "json" ? `${JSON.stringify(value, null, 2)}\n` : await toYaml(value);
  await new Promise<void>((resolve) => process.stdout.write(escapeControls(text), () => resolve()));
}
