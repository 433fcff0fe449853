import { Document, visit } from "yaml";
import { escapeControls } from "../../shared/text/escape-controls.ts";

export function toYaml(value: unknown): string {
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
