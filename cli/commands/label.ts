import { UserError } from "../../shared/errors.ts";
import { CLUSTER_NAME_LABEL, type Labels } from "../../shared/model/labels.ts";
import { labelKeySchema, labelValueSchema } from "../../shared/model/names.ts";
import { quoted } from "../../shared/text/wording.ts";
import { withSession } from "../session.ts";
import { type ControlOptions, printReceipt } from "./control.ts";

/** `place` is what messages call the text: a flag, or an argument. */
function parseKey(key: string, place: string): string {
  const fault = labelKeySchema.safeParse(key).error;
  if (fault) throw new UserError(`${place} ${fault.issues[0]?.message}`);
  if (key === CLUSTER_NAME_LABEL) throw new UserError(`${place} ${key} is always the cluster's name. Leave it out.`);
  return key;
}

function splitAtCommas(texts: string[]): string[] {
  return texts.flatMap((text) => text.split(","));
}

/** Each text is `key=value`, or several of those separated by commas. */
export function parseLabels(texts: string[], place: string): Labels {
  const labels = new Map<string, string>();
  for (const text of splitAtCommas(texts)) {
    const [, key, value] = /^([^=]*)=(.*)$/s.exec(text) ?? [];
    if (key === undefined || value === undefined)
      throw new UserError(`${place} ${quoted(text)} has no value; write it like ring=canary.`);
    parseKey(key, place);
    const fault = labelValueSchema.safeParse(value).error;
    if (fault) throw new UserError(`${place} ${fault.issues[0]?.message}`);
    labels.set(key, value);
  }
  return Object.fromEntries(labels);
}

export function label(cluster: string, texts: string[], options: ControlOptions): Promise<void> {
  const place = "The label";
  const removes = (text: string): boolean => text.endsWith("-") && !text.includes("=");
  const given = splitAtCommas(texts);
  const set = parseLabels(
    given.filter((text) => !removes(text)),
    place,
  );
  const remove = given.filter(removes).map((text) => parseKey(text.slice(0, -1), place));
  return withSession(options, "existing", async ({ api }) => {
    await printReceipt(await api.label({ cluster, set, remove, reason: options.reason }), options);
  });
}
