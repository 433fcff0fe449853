import * as z from "zod";
import { quoted } from "../text/wording.ts";

const DNS_LABEL = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/;
const LABEL_PART = /^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$/;

export const LABEL_VALUE_RULE = 'at most 63 letters, digits, "-", "_" and ".", with a letter or digit at each end';

export function isDnsLabel(text: string): boolean {
  return text.length <= 63 && DNS_LABEL.test(text);
}

export function isDnsSubdomain(text: string): boolean {
  return text.length <= 253 && text.split(".").every((part) => DNS_LABEL.test(part));
}

/** The name of a Plan, Cluster or Upgrade. Each ends up in a label, so it is no longer than one. */
export function isShortName(text: string): boolean {
  return text.length <= 63 && isDnsSubdomain(text);
}

export function isLabelValue(text: string): boolean {
  return text === "" || (text.length <= 63 && LABEL_PART.test(text));
}

export function isLabelKey(text: string): boolean {
  const slash = text.indexOf("/");
  const name = text.slice(slash + 1);
  return name !== "" && isLabelValue(name) && (slash < 0 || isDnsSubdomain(text.slice(0, slash)));
}

/** A string that passes `test`. The error is the quoted value, followed by `complaint`. */
export function refinedString(test: (text: string) => boolean, complaint: string): z.ZodString {
  return z.string().refine(test, { error: (issue) => `${quoted(issue.input)} ${complaint}` });
}

function nameRule(length: number, marks: string): string {
  return `is not a valid name: use at most ${length} lower-case letters, digits${marks}, with a letter or digit at each end`;
}

export const dnsLabelSchema = refinedString(isDnsLabel, nameRule(63, ' and "-"'));
export const objectNameSchema = refinedString(isDnsSubdomain, nameRule(253, ', "-" and "."'));
export const shortNameSchema = refinedString(isShortName, nameRule(63, ', "-" and "."'));
export const labelValueSchema = refinedString(isLabelValue, `is not a valid label value: use ${LABEL_VALUE_RULE}`);
export const labelKeySchema = refinedString(
  isLabelKey,
  `is not a valid key: after an optional prefix such as example.com/, use ${LABEL_VALUE_RULE}`,
);
export const labelsSchema = z.record(labelKeySchema, labelValueSchema);
