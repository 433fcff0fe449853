import { resolve, sep } from "node:path";
import { newClusters, newUsers } from "@kubernetes/client-node/dist/config_types.js";
import { z } from "zod";
import { type Credential, credentialSchema, type ExecPlugin, type OidcLogin } from "../../shared/model/credential.ts";
import { describeFileError, type Entry, readText } from "./kubeconfig-file.ts";

// `newClusters` and `newUsers` are the readers behind @kubernetes/client-node's `KubeConfig`. Importing that class
// takes 0.5 to 0.8 s and 58 to 72 MB. They check no types and drop some fields, so each entry passes a schema first.

/** As in Kubernetes, null and the empty string both mean that a field is not set. */
function optional<T>(schema: z.ZodType<T>): z.ZodType<T | undefined> {
  return z.preprocess((value) => (value === null || value === "" ? undefined : value), schema.optional()).optional();
}

const text = optional(z.string());
const flag = optional(z.stringbool({ error: "must be true or false" }));

export const contextSchema = z.object({ cluster: z.string(), user: text });

const clusterSchema = z.object({
  server: z.string().min(1),
  "certificate-authority": text,
  "certificate-authority-data": text,
  "tls-server-name": text,
  "insecure-skip-tls-verify": flag,
  "proxy-url": text,
  extensions: optional(z.array(z.object({ name: text, extension: z.unknown().optional() }))),
});

export const userSchema = z.object({
  "client-certificate": text,
  "client-certificate-data": text,
  "client-key": text,
  "client-key-data": text,
  token: text,
  tokenFile: text,
  "token-file": text,
  username: text,
  password: text,
  as: text,
  "as-uid": text,
  "as-groups": optional(z.array(z.string())),
  "as-user-extra": optional(z.record(z.string(), z.array(z.string()))),
  exec: optional(
    z.object({
      apiVersion: z.string().min(1),
      command: z.string().min(1),
      args: optional(z.array(z.string())),
      env: optional(z.array(z.object({ name: z.string(), value: text }))),
      installHint: text,
      provideClusterInfo: flag,
    }),
  ),
  "auth-provider": optional(z.object({ name: z.string(), config: optional(z.record(z.string(), text)) })),
});

type ClusterFields = z.output<typeof clusterSchema>;
type UserFields = z.output<typeof userSchema>;

const EXEC_EXTENSION = "client.authentication.k8s.io/exec";
/** What `kubectl config view` prints in place of a secret. */
const REDACTIONS = ["DATA+OMITTED", "REDACTED"];
const REDACTED = "was left out when this kubeconfig was printed. Save it again with kubectl config view --raw";

/** Reads every certificate and key that the entries name. Without a user, requests are anonymous. */
export async function toCredential(cluster: Entry, user: Entry | undefined): Promise<Credential> {
  const fields = cluster.parse(clusterSchema);
  const credential = { ...(await readCluster(cluster, fields)), ...(user && (await readUser(user, fields))) };
  // Through JSON, which drops the fields that are not set.
  return credentialSchema.parse(JSON.parse(JSON.stringify(credential)));
}

function parseField<T>(entry: Entry, field: string, schema: z.ZodType<T>, value: unknown): T {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  throw entry.error(field, parsed.error.issues[0]?.message ?? "is not valid");
}

async function readCluster(entry: Entry, fields: ClusterFields): Promise<Credential> {
  const { shape } = credentialSchema;
  const [cluster] = newClusters([{ name: "cluster", cluster: fields }]);
  const { server = "", caData, caFile, skipTLSVerify, tlsServerName, proxyUrl } = cluster ?? {};
  const address = server.trim();
  const certificateAuthority = await readPem(entry, "certificate-authority", caData, caFile);
  const insecure = skipTLSVerify || undefined;
  if (insecure && certificateAuthority) {
    throw entry.error(
      "insecure-skip-tls-verify",
      "contradicts the certificate authority beside it. Remove one of them",
    );
  }
  return {
    server: parseField(entry, "server", shape.server, address.includes("://") ? address : `https://${address}`),
    proxyUrl: parseField(entry, "proxy-url", shape.proxyUrl, proxyUrl),
    tlsServerName,
    certificateAuthority,
    insecure,
  };
}

async function readUser(entry: Entry, cluster: ClusterFields): Promise<Partial<Credential>> {
  const fields = entry.parse(userSchema);
  // The library would read `token-file` now, and only once. Such tokens rotate.
  const [user] = newUsers([{ name: "user", user: { ...fields, "token-file": undefined } }]);
  const { token, username, password = "", impersonateUser: as, certData, certFile, keyData, keyFile } = user ?? {};
  if (token && REDACTIONS.includes(token)) throw entry.error("token", REDACTED);
  const clientCertificate = await readPem(entry, "client-certificate", certData, certFile);
  const clientKey = clientCertificate && (await readPem(entry, "client-key", keyData, keyFile));
  if (clientCertificate && !clientKey) throw entry.error("client-key", "is missing; a client certificate needs it");
  // Ignoring these would act with more rights than the file's author meant to give.
  const narrowing = (["as-uid", "as-groups", "as-user-extra"] as const).find((field) => isGiven(fields[field]));
  if (narrowing && !as) throw entry.error(narrowing, "needs a user to impersonate. Add the field as");

  const tokenFile = fields.tokenFile ?? fields["token-file"];
  const extra = fields["as-user-extra"];
  return {
    clientCertificate,
    clientKey,
    token: token?.trim(),
    tokenFile: tokenFile && resolve(entry.folder, tokenFile),
    basicAuth: username ? { username, password } : undefined,
    impersonate: as ? { user: as, uid: fields["as-uid"], groups: fields["as-groups"], extra } : undefined,
    exec: fields.exec && toExecPlugin(entry, fields.exec, cluster),
    oidc: await toOidcLogin(entry, fields["auth-provider"]),
  };
}

function isGiven(value: string | object | undefined): boolean {
  return Object.keys(value ?? "").length > 0;
}

function toExecPlugin(entry: Entry, exec: NonNullable<UserFields["exec"]>, cluster: ClusterFields): ExecPlugin {
  const { command, env } = exec;
  const extension = cluster.extensions?.find(({ name }) => name === EXEC_EXTENSION)?.extension;
  return {
    ...exec,
    command: command.includes("/") || command.includes(sep) ? resolve(entry.folder, command) : command,
    env: env && Object.fromEntries(env.map(({ name, value }) => [name, value ?? ""])),
    clusterConfig: exec.provideClusterInfo ? z.json().safeParse(extension).data : undefined,
  };
}

async function toOidcLogin(entry: Entry, provider: UserFields["auth-provider"]): Promise<OidcLogin | undefined> {
  if (!provider) return undefined;
  if (provider.name !== "oidc") {
    const remedy = "Fetch a new kubeconfig, which uses an exec plugin such as gke-gcloud-auth-plugin or kubelogin";
    throw entry.error("auth-provider", `${JSON.stringify(provider.name)} has been removed from Kubernetes. ${remedy}`);
  }
  const config = provider.config ?? {};
  const ca = "idp-certificate-authority";
  const issuer = config["idp-issuer-url"];
  if (issuer && !(URL.canParse(issuer) && /^https?:\/\//.test(issuer))) {
    throw entry.error("auth-provider", "needs an idp-issuer-url that starts with https://");
  }
  return {
    issuer,
    idToken: config["id-token"],
    // The refresh token stays in the file: it may work only once, so using a copy could invalidate the original.
    kubeconfig: config["refresh-token"] ? { file: resolve(entry.file), user: entry.name } : undefined,
    clientId: config["client-id"],
    clientSecret: config["client-secret"],
    certificateAuthority: await readPem(entry, ca, config[`${ca}-data`], config[ca]),
  };
}

/** Takes `data`, from `<field>-data`, or else reads `file`, from `<field>`. */
async function readPem(entry: Entry, field: string, data?: string, file?: string): Promise<string | undefined> {
  if (data) {
    if (REDACTIONS.includes(data)) throw entry.error(`${field}-data`, REDACTED);
    const pem = isPem(data) ? data : Buffer.from(data, "base64").toString();
    if (isPem(pem)) return pem;
    throw entry.error(`${field}-data`, "is not a whole PEM file in base64. Copy it again");
  }
  if (!file) return undefined;
  // A key that was pasted here by mistake must not be shown as a path.
  if (/^LS0tLS1|-----BEGIN/.test(file)) throw entry.error(field, `must name a file. Put its content in ${field}-data`);
  const path = resolve(entry.folder, file);
  const pem = await readText(path).catch((error: unknown) => {
    throw entry.error(
      field,
      `names ${path}, which ${describeFileError(error)}. Correct the path, or use ${field}-data`,
    );
  });
  if (isPem(pem)) return pem;
  throw entry.error(field, `names ${path}, which is not a PEM file. Correct the path`);
}

function isPem(text: string): boolean {
  return text.includes("-----BEGIN ") && text.includes("-----END ");
}
