import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { messageOf, UserError } from "../../../shared/errors.ts";
import { isCreatedToken, newToken } from "../../../shared/secrets/tokens.ts";
import { decodeText } from "../../../shared/text/decode.ts";
import { replaceFile } from "../home/private-files.ts";

const FILE = "admin-token";

function checkToken(text: string, source: string): string {
  const token = text.trim();
  // FLEETROLL_TOKEN may be set for --server. A viewer's token must not become an admin's that cannot be revoked.
  if (isCreatedToken(token)) {
    throw new UserError(
      `${source} holds a token from fleetroll token create, which serve would make an admin's. Remove it to have one made.`,
    );
  }
  if (/^[!-~]+$/.test(token)) return token;
  throw new UserError(`${source} must hold one token, with no space in it. Fix it, or remove it to have one made.`);
}

/** From `FLEETROLL_TOKEN`, or else from a file in the home, which is made the first time. The caller holds the lock. */
export function loadAdminToken(home: string, env: NodeJS.ProcessEnv): { token: string; source: string } {
  if (env.FLEETROLL_TOKEN)
    return { token: checkToken(env.FLEETROLL_TOKEN, "FLEETROLL_TOKEN"), source: "FLEETROLL_TOKEN" };
  const file = join(home, FILE);
  let text: string;
  try {
    if (!existsSync(file)) replaceFile(file, `${newToken("admin")}\n`, { durable: true });
    text = decodeText(readFileSync(file));
  } catch (error) {
    throw new UserError(`Cannot use ${file}: ${messageOf(error)}. Fix its permissions, or set FLEETROLL_TOKEN.`);
  }
  return { token: checkToken(text, file), source: file };
}
