import { isUtf8 } from "node:buffer";
import * as fs from "node:fs";
import { basename, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { getBOMEncoding } from "@exodus/bytes/encoding-lite.js";
import { isNode, isScalar, type Pair, parseDocument, visit, type YAMLMap } from "yaml";
import { once } from "../../shared/data/collections.ts";
import { ClusterError, errorCode } from "../../shared/errors.ts";
import type { SavedLogin } from "../../shared/kube/auth/identity.ts";
import { REFRESH_DEADLINE_MS } from "../../shared/kube/auth/oidc.ts";
import type { OidcLogin } from "../../shared/model/credential.ts";
import { decodeText } from "../../shared/text/decode.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { finishBeforeExit } from "../exit.ts";
import { type Kubeconfig, parseKubeconfig } from "./kubeconfig-file.ts";
import { userSchema } from "./to-credential.ts";

type LoginLocation = NonNullable<OidcLogin["kubeconfig"]>;

const KUBECTL_LOCK_MS = 5 * SECOND;
const OWN_LOCK_MS = REFRESH_DEADLINE_MS + 2 * KUBECTL_LOCK_MS;
const LOCK_POLL_MS = 25;

/** The last file that was parsed. Every cluster of a fleet may use the same large one. */
let parsed: { bytes: Buffer; config: Kubeconfig } | undefined;
const refreshing = new Map<string, Promise<OidcLogin | undefined>>();

/** Undefined if the user is gone, or now has another issuer or client ID, whose tokens are not for this cluster. */
function parseLogin(bytes: Buffer, login: OidcLogin, { file, user }: LoginLocation): OidcLogin | undefined {
  if (!parsed?.bytes.equals(bytes)) parsed = { bytes, config: parseKubeconfig(decodeText(bytes), file) };
  const config = parsed.config.users.get(user)?.parse(userSchema)["auth-provider"]?.config;
  if (!config || config["idp-issuer-url"] !== login.issuer || config["client-id"] !== login.clientId) return undefined;
  return { ...login, idToken: config["id-token"], refreshToken: config["refresh-token"] };
}

function readLogin(login: OidcLogin, place: LoginLocation): OidcLogin | undefined {
  try {
    // A pipe would block.
    return fs.statSync(place.file).isFile() ? parseLogin(fs.readFileSync(place.file), login, place) : undefined;
  } catch {
    return undefined;
  }
}

/** Locks as kubectl does, by creating a file. One that is older than `staleMs` was left by a killed process. */
async function withLock<T>(lock: string, staleMs: number, work: () => T | Promise<T>): Promise<T> {
  for (;;) {
    try {
      fs.writeFileSync(lock, "", { flag: "wx" });
      break;
    } catch (error) {
      if (errorCode(error) !== "EEXIST") throw error;
    }
    const since = fs.lstatSync(lock, { throwIfNoEntry: false })?.mtimeMs ?? Date.now();
    if (Math.abs(Date.now() - since) > staleMs) fs.rmSync(lock, { force: true });
    else await sleep(LOCK_POLL_MS);
  }
  try {
    return await work();
  } finally {
    fs.rmSync(lock, { force: true });
  }
}

/** Without `commit`, it only proves that the file could be replaced. */
function replaceFile(file: string, bytes: Buffer, commit: boolean): void {
  const { mode, uid, gid } = fs.statSync(file);
  const temporary = join(dirname(file), `.${basename(file)}.fleetroll`);
  fs.accessSync(file, fs.constants.W_OK);
  fs.rmSync(temporary, { force: true });
  try {
    fs.writeFileSync(temporary, bytes, { flag: "wx", mode: 0o600, flush: true });
    if (!commit) return;
    try {
      fs.chownSync(temporary, uid, gid);
      fs.chmodSync(temporary, mode);
      fs.renameSync(temporary, file);
    } catch {
      // Another user's file, or one that is mounted into a container, can be written only in place.
      fs.writeFileSync(file, bytes, { flush: true });
    }
  } finally {
    fs.rmSync(temporary, { force: true });
  }
}

async function refreshFile(
  place: LoginLocation,
  ...[login, isUsable, refresh]: Parameters<SavedLogin>
): ReturnType<SavedLogin> {
  const file = fs.realpathSync(place.file);
  // kubectl does not wait for its lock, and would lose its own new tokens. So it is not held during the refresh.
  const withKubectlLock = <T>(work: () => T): Promise<T> => withLock(`${place.file}.lock`, KUBECTL_LOCK_MS, work);
  return withLock(`${file}.fleetroll.lock`, OWN_LOCK_MS, async () => {
    const [bytes, current] = await withKubectlLock(() => [fs.readFileSync(file), readLogin(login, place)] as const);
    const usedToken = current?.refreshToken;
    if (!usedToken || isUsable(current)) return current;
    // Use the refresh token only if its successor can be saved.
    const trial = replaceTokens(bytes, usedToken, { idToken: "trial", refreshToken: "trial" });
    if (parseLogin(trial, login, place)?.refreshToken !== "trial") throw new Error("Not editable.");
    replaceFile(file, trial, false);
    const next = await refresh(current);
    await withKubectlLock(() => replaceFile(file, replaceTokens(fs.readFileSync(file), usedToken, next), true));
    return next;
  });
}

/** A refresh token may work only once, so kubectl and every client share the kubeconfig's copy. */
export const readOrRefresh: SavedLogin = async (login, isUsable, refresh) => {
  const place = login.kubeconfig;
  const current = place && readLogin(login, place);
  if (!place || !current || isUsable(current)) return current;
  const key = JSON.stringify([place, login.issuer, login.clientId]);
  const pending = once(refreshing, key, () =>
    refreshFile(place, login, isUsable, refresh).finally(() => refreshing.delete(key)),
  );
  try {
    return await finishBeforeExit(pending);
  } catch (error) {
    if (error instanceof ClusterError) throw error;
    const code = errorCode(error);
    const problem = code
      ? `(${code}). Make that file and its folder writable`
      : "as it is written. Remove their YAML anchors";
    throw new ClusterError(
      "Unauthorized",
      `The OIDC login of user ${JSON.stringify(place.user)} has expired, and new tokens cannot be saved in ${place.file} ${problem}, or import with --service-account.`,
    );
  }
};

type Tokens = Pick<OidcLogin, "idToken" | "refreshToken">;
type Edit = [start: number, end: number, text: string];

/** Safe to write without quotes. */
const PLAIN = /^[a-z][\w./-]{7,}$/i;

function findPair(map: YAMLMap, name: string): Pair | undefined {
  return map.items.find(({ key }) => isScalar(key) && key.value === name);
}

function tokenEdits(text: string, map: YAMLMap, tokens: Tokens): Edit[] {
  return Object.entries({ "id-token": tokens.idToken, "refresh-token": tokens.refreshToken }).flatMap(
    ([name, token]): Edit[] => {
      const own = findPair(map, name);
      const { key, value } = own ?? findPair(map, "refresh-token") ?? {};
      if (!token || !isScalar(key) || !key.range || !isNode(value) || !value.range) return [];
      const quoteIfNeeded = (word: string): string =>
        key.type === "PLAIN" && PLAIN.test(word) ? word : JSON.stringify(word);
      const [start, end] = key.range;
      if (own) return [[end, end + text.slice(end, value.range[1]).trimEnd().length, `: ${quoteIfNeeded(token)}`]];
      const separator = map.flow ? ", " : /\r?\n *$/.exec(text.slice(0, start))?.[0];
      return [[start, start, `${quoteIfNeeded(name)}: ${quoteIfNeeded(token)}${separator}`]];
    },
  );
}

function replaceInText(text: string, usedToken: string, tokens: Tokens): string {
  const edits: Edit[] = [];
  visit(parseDocument(text, { schema: "failsafe" }), {
    Map(_key, map): void {
      if (map.get("refresh-token") === usedToken) edits.push(...tokenEdits(text, map, tokens));
    },
  });
  return edits
    .sort(([a], [b]) => b - a)
    .reduce((result, [start, end, put]) => result.slice(0, start) + put + result.slice(end), text);
}

/**
 * Gives `tokens` to each user whose refresh token is `usedToken`. The rest stays byte for byte, in YAML and JSON
 * alike.
 */
export function replaceTokens(bytes: Buffer, usedToken: string, tokens: Tokens): Buffer {
  const encoding = getBOMEncoding(bytes) ?? "utf-8";
  if (encoding === "utf-8") {
    // Latin-1 maps each byte to one character and back, so bytes that are not valid UTF-8 survive.
    const lossless = isUtf8(bytes) ? "utf8" : "latin1";
    return Buffer.from(replaceInText(bytes.toString(lossless), usedToken, tokens), lossless);
  }
  const littleEndian = Buffer.from(`\ufeff${replaceInText(decodeText(bytes), usedToken, tokens)}`, "utf16le");
  return encoding === "utf-16be" ? littleEndian.swap16() : littleEndian;
}
