// Alertmanager's matchers, as a silence's are written: `cluster="edge"`, `severity=~"warning|info"`.

export interface Matcher {
  name: string;
  value: string;
  isRegex: boolean;
  isEqual: boolean;
}

/** The `alertname` of every alert that fleetroll sends begins with this, and no silence of a hook matches those. */
export const OWN_ALERT_PREFIX = "Fleetroll";

const MATCHER = /^([A-Za-z_]\w*)\s*(=~|!~|!=|=)\s*(.*)$/s;
const QUOTED = /^"((?:[^"\\]|\\.)*)"$/s;
/** A pattern that takes one of these would take nearly any value. */
const ARBITRARY_VALUES = ["", "q", "Qz7", "QzX", "qz7-x.j_0"];

/** Alertmanager reads these otherwise than JavaScript does, so what they take cannot be tried here. */
const ONLY_IN_GO = /\[:\^?[a-z]+:\]|\\[pPQACz]|\\x\{|\[\^?\]/;

/** As in Alertmanager, the quotes are optional, and a backslash stays unless `"`, `\` or `n` follows it. */
export function parseMatcher(text: string): Matcher | undefined {
  const [, name, operator, written = ""] = MATCHER.exec(text.trim()) ?? [];
  const inner = QUOTED.exec(written)?.[1];
  // Without quotes, these are most likely a second matcher, or a mistyped operator or quote.
  if (!name || !operator || (inner === undefined && /^[=~]|["'`,“”‘’]/.test(written))) return undefined;
  const value = (inner ?? written).replaceAll(/\\(["\\n])/g, (_escape, next: string) => (next === "n" ? "\n" : next));
  return { name, value, isRegex: operator.endsWith("~"), isEqual: operator.startsWith("=") };
}

/** Undefined if it is no regular expression. Go's flags, as in `(?i)`, are left out. */
export function patternOf({ value }: Matcher): RegExp | undefined {
  try {
    return new RegExp(`^(?:${new RegExp(value.replaceAll(/\(\?[imsU]+\)/g, "")).source})$`);
  } catch {
    return undefined;
  }
}

/** Whether it picks some alerts out, as opposed to only leaving some out. */
export function isSelective(matcher: Matcher): boolean {
  if (!matcher.isEqual) return false;
  if (matcher.isRegex && ONLY_IN_GO.test(matcher.value)) return false;
  const pattern = matcher.isRegex ? patternOf(matcher) : undefined;
  return pattern ? !ARBITRARY_VALUES.some((value) => pattern.test(value)) : matcher.value !== "";
}
