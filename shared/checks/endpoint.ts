import { basicAuthorization } from "../http/proxy.ts";
import { parseWebUrl, type WebProblem } from "../http/request.ts";
import { CLUSTER_PLACEHOLDER } from "../model/check.ts";
import { maskValues } from "../secrets/mask.ts";
import { URL_LOST } from "../secrets/urls.ts";
import { valuesInUrls } from "../secrets/values.ts";
import { openUrl } from "../state/sealed.ts";
import { readStoredSecret, type SecretSource, valueUnder } from "../state/stored-secrets.ts";
import type { CheckContext } from "./checks.ts";

// What the kinds of check that call a URL share. A silence logs in as they do.

export interface Login {
  headers: Record<string, string>;
  /** Masks the credentials in a server's reply, since a server may repeat what it was sent. */
  mask(text: string): string;
}

function loginWith(authorization: string, ...values: string[]): Login {
  const hidden = [authorization.slice(authorization.indexOf(" ") + 1), ...values].filter(Boolean);
  return {
    headers: { authorization },
    mask: (text) => hidden.reduce((rest, value) => rest.replaceAll(value, "***"), text),
  };
}

export async function loadLogin(source: SecretSource, name: string | undefined): Promise<Login | WebProblem> {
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

export interface CheckEndpoint extends Login {
  url: URL;
}

export function fillClusterName(template: string, name: string): string {
  return template.split(CLUSTER_PLACEHOLDER).join(name);
}

/** Decrypts a check's URL, fills in the cluster's name, and loads its login. */
export async function openEndpoint(context: CheckContext, sealedUrl: string): Promise<CheckEndpoint | WebProblem> {
  const { clusterName, secret } = context;
  const address = await openUrl(context, sealedUrl, "check");
  if (address === undefined) return { problem: `its url ${URL_LOST}; apply the Upgrade again` };
  const url = parseWebUrl(fillClusterName(address, encodeURIComponent(clusterName)));
  if (!url) return { problem: `its url is no URL with ${clusterName} for ${CLUSTER_PLACEHOLDER}; correct it` };
  const login = await loadLogin(context, secret);
  if ("problem" in login) return login;
  return { url, headers: login.headers, mask: (text) => maskValues(login.mask(text), valuesInUrls(address)) };
}
