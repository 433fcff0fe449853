import { basicAuthorization } from "../http/proxy.ts";
import type { WebProblem } from "../http/request.ts";
import { readStoredSecret, type SecretSource, valueUnder } from "./stored-secret.ts";

export interface Login {
  headers: Record<string, string>;
  /** Blanks the credential in a server's words, since a server may repeat what it was sent. */
  mask(text: string): string;
}

function loginWith(authorization: string, ...values: string[]): Login {
  const hidden = [authorization.slice(authorization.indexOf(" ") + 1), ...values].filter(Boolean);
  return {
    headers: { authorization },
    mask: (text) => hidden.reduce((rest, value) => rest.replaceAll(value, "***"), text),
  };
}

/** How a check logs in with its `secret`, if it has one. */
export async function loginFrom(source: SecretSource, name: string | undefined): Promise<Login | WebProblem> {
  if (name === undefined) return { headers: {}, mask: (text) => text };
  const values = await readStoredSecret(source, name);
  if ("problem" in values) return values;

  const [username, password] = [values.get("username"), values.get("password")];
  if (!values.get("token") && username !== undefined && password !== undefined) {
    return loginWith(basicAuthorization({ username, password }), password, username);
  }
  const token = valueUnder(values, "token")?.replace(/^Bearer +/i, "");
  if (!token) return { problem: `the Secret ${name} holds no login; give it the key token, or username and password` };
  if (!/^[\x20-\x7e]+$/.test(token)) {
    return { problem: `the token in the Secret ${name} is not one line of ASCII text; apply it with the token alone` };
  }
  return loginWith(`Bearer ${token}`, token);
}
