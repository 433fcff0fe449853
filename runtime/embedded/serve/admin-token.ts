import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { messageOf, UserError } from "../../../shared/errors.ts";
import { isCreatedToken, newToken } from "../../../shared/secrets/tokens.ts";
import { replaceFile } from "../home/private-files.ts";

const FILE = "admin-token";

function checked(text: string, source: string): string {
  const token = text.trim();
  // A shell that was set up for --server must not turn a viewer's token into an admin's that cannot be revoked.
  if (isCreatedToken(token)) {
    throw new UserError(
      `${source} holds a token from fleetroll token create, which serve would make an admin's. Remove it to have one made.`,
    );
  }
  if (/^[!-~]+$/.test(token)) return token;
  throw new UserError(`${source} must hold one token, with no space in it. Mend it, or remove it to have one made.`);
}

/** From `FLEETROLL_TOKEN`, or else from a file in the home, which is made the first time. The caller holds the lock. */
export function adminTokenOf(home: string, env: NodeJS.ProcessEnv): { token: string; source: string } {
  if (env.FLEETROLL_TOKEN) return { token: checked(env.FLEETROLL_TOKEN, "FLEETROLL_TOKEN"), source: "FLEETROLL_TOKEN" };
  const file = join(home, FILE);
  let text: string;
  try {
    if (!existsSync(file)) replaceFile(file, `${newToken("admin")}\n`, { durable: true });
    text = readFileSync(file, "utf8");
  } catch (error) {
    throw new UserError(`Cannot use ${file}: ${messageOf(error)}. Mend its permissions, or set FLEETROLL_TOKEN.`);
  }
  return { token: checked(text, file), source: file };
}
