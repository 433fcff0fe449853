import { UserError } from "../../shared/errors.ts";
import { nearest } from "../../shared/text/suggest.ts";

/** The values of `--set`, by name. */
export type Variables = ReadonlyMap<string, string>;

/** `$${NAME}` is how Flux and the kubelet keep a placeholder from being filled. */
const PLACEHOLDER = /(?<!\$)\$\{([A-Za-z_]\w*)(?::[=-]([^{}]*))?\}/g;

export function parseVariables(set: string[]): Variables {
  return new Map(
    set.map((setting, index) => {
      const [, name, value] = /^([A-Za-z_]\w*)=(.*)$/s.exec(setting) ?? [];
      if (name !== undefined && value !== undefined) return [name, value];
      // It may be a password that lost its name, so it is not repeated.
      throw new UserError(`--set number ${index + 1} is not NAME=value, with a NAME of letters, digits and "_"`);
    }),
  );
}

/** Runs on parsed text, once, so that a value can add neither YAML nor another placeholder. */
export function fillPlaceholders(text: string, variables: Variables, mayFallBack: boolean): string {
  return text.replaceAll(PLACEHOLDER, (placeholder: string, name: string, fallback?: string) => {
    const value = variables.get(name);
    if (fallback === undefined) return value ?? placeholder;
    // As in a shell, an empty value falls back too.
    return value || (mayFallBack || value === "" ? fallback : placeholder);
  });
}

/** What to do about a placeholder that is still in the text, if there is one. */
export function describeUnfilled(text: string, variables: Variables): string | undefined {
  if (!text.includes("${")) return undefined;
  const name = /(?<!\$)\$\{([A-Za-z_]\w*)\}/.exec(text)?.[1];
  if (name === undefined) return "has a placeholder that --set cannot fill; write ${NAME} or ${NAME:=default}";
  const given = nearest(name, variables.keys());
  return `\${${name}} is not filled; add --set ${name}=value${given && given !== name ? ` (--set has ${given})` : ""}`;
}

// Unicode reserves these two for a program's own use.
const OPEN = "\ufdd0";
const CLOSE = "\ufdd1";

/** Keeps the parser from taking the braces in `[${NAME}]` for a map. Offsets stay as they were. */
export function hideBraces(text: string): string {
  return text.replaceAll(/\$\{(\w+(?::[=-][^\s{}[\],"'$]*)?)\}/g, `$$${OPEN}$1${CLOSE}`);
}

export function showBraces(text: string): string {
  return text.includes(OPEN) ? text.replaceAll(/\$\ufdd0([^\ufdd0\ufdd1]*)\ufdd1/g, "$${$1}") : text;
}
