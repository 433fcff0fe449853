import type { Status } from "../../shared/model/api/views.ts";
import { escapeControls } from "../../shared/text/escape-controls.ts";
import { printData } from "./data.ts";
import { print } from "./messages.ts";
import { statusText } from "./status-text.ts";

export type Format = "json" | "yaml" | undefined;

/** In JSON, one line for each. */
export async function printStatuses(statuses: Status[], format: Format, detail?: "trouble"): Promise<void> {
  for (const [index, status] of statuses.entries()) {
    if (format === "json") {
      print(escapeControls(JSON.stringify(status)));
      continue;
    }
    if (index > 0) print(format === "yaml" ? "---" : "");
    if (format === "yaml") await printData(status, format);
    else print(...statusText(status, detail));
  }
}
