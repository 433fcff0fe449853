import { once } from "../../shared/data/collections.ts";
import type { SavedLogin } from "../../shared/kube/auth/identity.ts";
import { refreshLogin } from "../../shared/kube/auth/oidc.ts";
import { type Credential, type OidcLogin, refuseLocalOnly } from "../../shared/model/credential.ts";

/** Loaded on demand, so that other commands start without the YAML parser. */
export const savedLogin: SavedLogin = async (...args) => (await import("./saved-login.ts")).readOrRefresh(...args);

const refreshed = new Map<string, Promise<OidcLogin>>();

async function tryRefresh(login: OidcLogin): Promise<OidcLogin> {
  let used: string | undefined;
  const refresh = (current: OidcLogin): Promise<OidcLogin> => {
    used = current.refreshToken;
    return refreshLogin(current, process.env);
  };
  // After a failure the ID token may still work. If it does not, the cluster's client reports that.
  const next = await savedLogin(login, () => false, refresh).catch(() => undefined);
  const refreshToken = next?.refreshToken === used ? used : undefined;
  return { idToken: next?.idToken ?? login.idToken, refreshToken };
}

/**
 * For a credential that may be used without its kubeconfig. It refreshes each user once, and takes a copy of the
 * refresh token only if the issuer did not replace it: using that copy then invalidates nothing.
 */
export async function withReusableToken(credential: Credential): Promise<Credential> {
  const { oidc } = credential;
  if (!oidc?.kubeconfig) return credential;
  const tokens = await once(refreshed, JSON.stringify(oidc.kubeconfig), () => tryRefresh(oidc));
  return { ...credential, oidc: { ...oidc, ...tokens } };
}

/** The credential for a remote pipeline: it has no path, and no refresh token that works only once. */
export async function forRemote(local: Credential): Promise<{ credential: Credential; warnings: string[] }> {
  // The server would refuse it too, but then it would have been sent.
  refuseLocalOnly({ ...local, oidc: undefined });
  const { oidc, ...rest } = await withReusableToken(local);
  if (!oidc?.kubeconfig) return { credential: local, warnings: [] };
  const warning = `The OIDC refresh token in ${oidc.kubeconfig.file} may work only once, so it stays there, and the pipeline can log in only until the ID token expires. For a login that lasts, import with --service-account.`;
  return {
    credential: { ...rest, oidc: { ...oidc, kubeconfig: undefined } },
    warnings: oidc.refreshToken ? [] : [warning],
  };
}
