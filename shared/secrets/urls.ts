import { checkKindOf } from "../model/check.ts";
import { type Hook, hookKindOf } from "../model/hook.ts";
import { notifierKindOf } from "../model/notification.ts";
import type { Plan, PlanContainer } from "../model/plan.ts";
import type { Resource } from "../model/resource.ts";
import { HIDDEN, secretContent } from "../model/secret.ts";
import type { Check, Notification, Upgrade } from "../model/upgrade.ts";
import { namesCredential } from "./mask.ts";

// Where resources have URLs, and which parts of a URL are secret. In output those parts are `(hidden)`. In the table
// they are `(sealed-ID)`, which names the record that holds them encrypted.

/** `container` is a URL anywhere in a container's command, arguments or variables. */
export const URL_USES = ["channel", "container", "check", "webhook", "hook"] as const;
export type UrlUse = (typeof URL_USES)[number];

export interface UrlField {
  use: UrlUse;
  path: (string | number)[];
  /** Of the check, the hook or the variable that it belongs to. */
  owner?: string;
}

export type UrlEdit = (url: string, field: UrlField) => string;

export interface SecretParts {
  login?: string;
  /** The query with the fragment, or a webhook's path from its token on. */
  tail?: string;
}

interface UrlParts extends SecretParts {
  scheme: string;
  /** Up to and including the `?`, `#` or `/` before the tail. */
  address: string;
}

/** The end of a sentence about a URL. */
export const URL_LOST = "has a login or a query whose stored copy is gone, or cannot be decrypted";

const SEALED = /\(sealed-([0-9a-f]{24})\)/g;
const PLACEHOLDER = /\((?:hidden|sealed-[0-9a-f]{24})\)/;
const URL_IN_TEXT = /\b[a-z][a-z\d]*:\/\/(?:[^\s/"'`]+(?=@))?[^\s"'`<>\\;|]+/gi;
/** Chat services put a webhook's token in its path. */
const TOKEN_IN_PATH = /[A-Za-z0-9]{16}|^(?=.*\d)[\w:@-]{24,}$/;

function isLiteral(value: string): boolean {
  return value !== "" && !value.startsWith("$");
}

function hasCredential(query: string): boolean {
  const parameters = [...new URLSearchParams(query)];
  return PLACEHOLDER.test(query) || parameters.some(([name, value]) => namesCredential(name) && isLiteral(value));
}

function startOfTail(rest: string, use: UrlUse): number {
  const [, beforeQuery = "", query = ""] = /^([^?#]*)[?#]?(.*)$/s.exec(rest) ?? [];
  const segments = use === "webhook" || use === "hook" ? beforeQuery.split("/") : [];
  const token = segments.findIndex((each, index) => index > 0 && (each === HIDDEN || TOKEN_IN_PATH.test(each)));
  if (token > 0) return segments.slice(0, token).join("/").length + 1;
  return use !== "container" || hasCredential(query) ? rest.length - query.length : rest.length;
}

/** Not `new URL`, since a URL may hold variables, and has to come back letter for letter. */
function partsOf(url: string, use: UrlUse): UrlParts {
  const [, scheme = "", login = "", rest = ""] = /^(\w+:\/\/)(?:([^/?#]+)@)?(.*)$/s.exec(url) ?? [];
  if (scheme === "") return { scheme, address: url };
  const secret = use === "container" ? isLiteral(login.slice(login.indexOf(":") + 1) || login) : login !== "";
  const start = startOfTail(rest, use);
  return {
    scheme,
    login: secret ? login : undefined,
    address: (secret || login === "" ? "" : `${login}@`) + rest.slice(0, start),
    tail: rest.slice(start) || undefined,
  };
}

/** Undefined for a URL that has none. */
export function secretPartsOf(url: string, use: UrlUse): SecretParts | undefined {
  const { login, tail } = partsOf(url, use);
  return login === undefined && tail === undefined ? undefined : { login, tail };
}

export function replaceSecretParts(
  url: string,
  use: UrlUse,
  replace: (text: string, part: keyof SecretParts) => string,
): string {
  const { scheme, login, address, tail } = partsOf(url, use);
  return `${scheme}${login ? `${replace(login, "login")}@` : ""}${address}${tail ? replace(tail, "tail") : ""}`;
}

export function hiddenUrl(url: string, { use }: Pick<UrlField, "use">): string {
  return replaceSecretParts(url, use, () => HIDDEN);
}

export function sealedUrl(url: string, use: UrlUse, id: string): string {
  return replaceSecretParts(url, use, () => `(sealed-${id})`);
}

/** The ids of the sealed URLs anywhere in plain data. */
export function sealedIdsIn(data: unknown): string[] {
  return [...JSON.stringify([data]).matchAll(SEALED)].flatMap(([, id]) => id ?? []);
}

interface Program<Variable> {
  command?: string[];
  args?: string[];
  envs?: Variable[];
}

/** `variables` is what the resource calls `envs`. */
function editProgram<Variable extends { name: string; value?: string }>(
  { command, args, envs }: Program<Variable>,
  at: UrlField["path"],
  variables: string,
  edit: UrlEdit,
): Program<Variable> {
  const inText = (text: string, path: UrlField["path"], owner?: string): string =>
    text.replace(URL_IN_TEXT, (url) => edit(url, { use: "container", path: [...at, ...path], owner }));
  return {
    ...(command && { command: command.map((text, index) => inText(text, ["command", index])) }),
    ...(args && { args: args.map((text, index) => inText(text, ["args", index])) }),
    ...(envs && {
      envs: envs.map((env, index) =>
        env.value ? { ...env, value: inText(env.value, [variables, index, "value"], env.name) } : env,
      ),
    }),
  };
}

export function replaceSealedIds(text: string, replace: (id: string) => string): string {
  return text.replace(SEALED, (_sealed, id: string) => replace(id));
}

function editContainer(container: PlanContainer, name: string, edit: UrlEdit): PlanContainer {
  return { ...container, ...editProgram(container, ["spec", name], "envs", edit) };
}

export function editPlanUrls(plan: Plan, edit: UrlEdit): Plan {
  const { channel, prepare, upgrade } = plan.spec;
  const spec = {
    ...plan.spec,
    ...(channel && { channel: edit(channel, { use: "channel", path: ["spec", "channel"] }) }),
    ...(prepare && { prepare: editContainer(prepare, "prepare", edit) }),
    upgrade: editContainer(upgrade, "upgrade", edit),
  };
  return { ...plan, spec };
}

function editCheck(check: Check, index: number, edit: UrlEdit): Check {
  const { kind, settings } = checkKindOf(check);
  if (!("url" in settings)) return check;
  const url = edit(settings.url, { use: "check", path: ["spec", "checks", index, kind, "url"], owner: check.name });
  return { ...check, [kind]: { ...settings, url } };
}

export function editHookUrls(hook: Hook, index: number, edit: UrlEdit): Hook {
  const { kind, settings } = hookKindOf(hook);
  const at = ["spec", "hooks", index, kind];
  if ("url" in settings)
    return {
      ...hook,
      [kind]: { ...settings, url: edit(settings.url, { use: "hook", path: [...at, "url"], owner: hook.name }) },
    };
  const { envs: env, ...words } = editProgram({ ...settings, envs: settings.env }, at, "env", edit);
  return { ...hook, [kind]: { ...settings, ...words, ...(env && { env }) } };
}

function editTarget(target: Notification, index: number, edit: UrlEdit): Notification {
  const { kind, settings } = notifierKindOf(target);
  const at = ["spec", "notify", index, kind];
  if (typeof settings === "string") return { ...target, [kind]: edit(settings, { use: "webhook", path: at }) };
  if (!("url" in settings)) return target;
  const url = edit(settings.url, { use: "webhook", path: [...at, "url"], owner: kind });
  return { ...target, [kind]: { ...settings, url } };
}

export function editUpgradeUrls(upgrade: Upgrade, edit: UrlEdit): Upgrade {
  const { kubernetes, checks, hooks, notify } = upgrade.spec;
  const inChannel = (url: string, ...distribution: string[]): string =>
    edit(url, { use: "channel", path: ["spec", "kubernetes", "channel", ...distribution], owner: distribution[0] });
  const written = kubernetes?.channel;
  const channel =
    typeof written === "object"
      ? Object.fromEntries(Object.entries(written).map(([name, url]) => [name, url && inChannel(url, name)]))
      : written && inChannel(written);
  const targets = notify?.map((target, index) => editTarget(target, index, edit));
  const spec = {
    ...upgrade.spec,
    ...(channel && { kubernetes: { ...kubernetes, channel } }),
    ...(checks && { checks: checks.map((check, index) => editCheck(check, index, edit)) }),
    ...(hooks && { hooks: hooks.map((hook, index) => editHookUrls(hook, index, edit)) }),
    ...(targets && { notify: targets }),
  };
  return { ...upgrade, spec };
}

export function editUrls(resource: Resource, edit: UrlEdit): Resource {
  if (resource.kind === "Plan") return editPlanUrls(resource, edit);
  return resource.kind === "Upgrade" ? editUpgradeUrls(resource, edit) : resource;
}

export interface FoundUrl extends UrlField {
  url: string;
}

/** The URLs that have a secret part. */
export function secretUrlsOf(resource: Resource): FoundUrl[] {
  const found: FoundUrl[] = [];
  editUrls(resource, (url, field) => {
    if (secretPartsOf(url, field.use)) found.push({ ...field, url });
    return url;
  });
  return found;
}

/** The id of no stored URL. */
export const WITHHELD = `(sealed-${"0".repeat(24)})`;

/** For a diff that compares no secret. Unlike `redactResource`, it is still valid, and shows what was `(hidden)`. */
export function withoutSecrets(resource: Resource): Resource {
  const { apiVersion, kind, metadata } = resource;
  if (kind === "Secret") return { apiVersion, kind, metadata };
  return editUrls(resource, (url, { use }) =>
    replaceSecretParts(url, use, (text) => (text.includes(HIDDEN) ? HIDDEN : WITHHELD)),
  );
}

/** A resource as it may be shown: with no trace of a Secret's values, or of the secret parts of a URL. */
export function redactResource(resource: Resource): Resource {
  if (resource.kind !== "Secret") return editUrls(resource, hiddenUrl);
  const { apiVersion, kind, metadata } = resource;
  const { data, ...content } = secretContent(resource);
  const hidden = Object.fromEntries(Object.keys(data).map((key) => [key, HIDDEN]));
  return { apiVersion, kind, metadata, ...content, data: hidden };
}
