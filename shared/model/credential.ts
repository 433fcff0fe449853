import * as z from "zod";
import { UserError } from "../errors.ts";
import { trimEnd } from "../text/wording.ts";

function urlWith(...protocols: string[]): z.ZodString {
  return z.string().refine((text) => URL.canParse(text) && protocols.includes(new URL(text).protocol.slice(0, -1)), {
    error: `must be a URL that starts with ${protocols.map((protocol) => `${protocol}://`).join(" or ")}`,
  });
}

const execSchema = z.strictObject({
  apiVersion: z.string().min(1),
  /** Absolute, or a bare name to look up in PATH. */
  command: z.string().min(1),
  args: z.array(z.string()).optional(),
  env: z.record(z.string(), z.string()).optional(),
  installHint: z.string().optional(),
  provideClusterInfo: z.boolean().optional(),
  /** The cluster's extension `client.authentication.k8s.io/exec`, passed on with `provideClusterInfo`. */
  clusterConfig: z.json().optional(),
});

const oidcSchema = z.strictObject({
  idToken: z.string().optional(),
  refreshToken: z.string().optional(),
  issuer: urlWith("https", "http").optional(),
  clientId: z.string().optional(),
  clientSecret: z.string().optional(),
  certificateAuthority: z.string().optional(),
  /** The absolute path of the file with the newest tokens. Those above are used only if it no longer has them. */
  kubeconfig: z.strictObject({ file: z.string(), user: z.string() }).optional(),
});

/** Everything needed to connect to one cluster. Certificates and keys are PEM. */
export const credentialSchema = z.strictObject({
  server: urlWith("https", "http"),
  certificateAuthority: z.string().optional(),
  tlsServerName: z.string().optional(),
  insecure: z.boolean().optional(),
  proxyUrl: urlWith("http", "https", "socks5", "socks5h").optional(),
  clientCertificate: z.string().optional(),
  clientKey: z.string().optional(),
  token: z.string().optional(),
  /** An absolute path. It is reread every minute, because such tokens rotate. */
  tokenFile: z.string().optional(),
  basicAuth: z.strictObject({ username: z.string(), password: z.string() }).optional(),
  impersonate: z
    .strictObject({
      user: z.string(),
      uid: z.string().optional(),
      groups: z.array(z.string()).optional(),
      extra: z.record(z.string(), z.array(z.string())).optional(),
    })
    .optional(),
  exec: execSchema.optional(),
  oidc: oidcSchema.optional(),
});

export type Credential = z.infer<typeof credentialSchema>;
export type ExecPlugin = z.infer<typeof execSchema>;
export type OidcLogin = z.infer<typeof oidcSchema>;

/** Whether it has to run a command or read a file on this machine. */
export function isLocalOnly({ exec, tokenFile, oidc }: Credential): boolean {
  return exec !== undefined || tokenFile !== undefined || (oidc?.kubeconfig !== undefined && !oidc.refreshToken);
}

/** No command or path is ever accepted from another machine. */
export function refuseLocalOnly(credential: Credential): void {
  if (!isLocalOnly(credential) && !credential.oidc?.kubeconfig) return;
  const field = credential.tokenFile === undefined ? "oidc.kubeconfig" : "tokenFile";
  const does = credential.exec ? "runs a command (exec)" : `reads a file (${field})`;
  throw new UserError(
    `The credential for ${publicServer(credential)} ${does}, which a remote pipeline never does for a caller. Import with --service-account, or on the pipeline's own machine.`,
  );
}

/** The server's URL without its user, password and query, for messages. */
export function publicServer(credential: Credential): string {
  const url = new URL(credential.server);
  return `${url.origin}${trimEnd(url.pathname, "/")}`;
}
