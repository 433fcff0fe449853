import { resolve, sep } from "node:path";
import { z } from "zod";
import { UserError } from "../../shared/errors.ts";
import { type Credential, credentialSchema, type ExecPlugin, type OidcLogin } from "../../shared/model/credential.ts";
import { Unreadable } from "../input/findings.ts";
import { type Entry, readText } from "./kubeconfig-file.ts";

/** As in Kubernetes, null and the empty string both mean that a field is not set. */
function optional<T>(schema: z.ZodType<T>): z.ZodType<T | undefined> {
  return z.preprocess((value) => (value === null || value === "" ? undefined : value), schema.optional()).optional();
}

const text = optional(z.string());
const flag = optional(z.stringbool({ error: "must be true or false" }));

export const contextSchema = z.object({ cluster: z.string(), user: text });

export const clusterSchema = z.object({
  server: z.string(),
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

export type ClusterFields = z.output<typeof clusterSchema>;
export type UserFields = z.output<typeof userSchema>;

const EXEC_EXTENSION = "client.authentication.k8s.io/exec";
/** What `kubectl config view` prints in place of a secret. */
const REDACTIONS = ["DATA+OMITTED", "REDACTED"];
const REDACTED = "was left out when this kubeconfig was printed. Save it again with kubectl config view --raw";

/** Reads every certificate and key that the entries name. Without a user, requests are anonymous. */
export async function toCredential(cluster: Entry, user: Entry | undefined): Promise<Credential> {
  const fields = cluster.parse(clusterSchema);
  const credential = { ...(await serverPart(cluster, fields)), ...(user && (await userPart(user, fields))) };
  // Through JSON, which drops the fields that are not set.
  return credentialSchema.parse(JSON.parse(JSON.stringify(credential)));
}

function fault(entry: Entry, field: string, words: string): UserError {
  return new UserError(`${entry.placeOf(field)}: ${field} ${words}.`);
}

function checked<T>(entry: Entry, field: string, schema: z.ZodType<T>, value: unknown): T {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  throw fault(entry, field, parsed.error.issues[0]?.message ?? "is not valid");
}

async function serverPart(entry: Entry, fields: ClusterFields): Promise<Credential> {
  const { shape } = credentialSchema;
  const address = fields.server.trim();
  const certificateAuthority = await pemOf(entry, fields, "certificate-authority");
  const insecure = fields["insecure-skip-tls-verify"] || undefined;
  if (insecure && certificateAuthority) {
    throw fault(
      entry,
      "insecure-skip-tls-verify",
      "contradicts the certificate authority beside it. Remove one of them",
    );
  }
  return {
    server: checked(entry, "server", shape.server, address.includes("://") ? address : `https://${address}`),
    proxyUrl: checked(entry, "proxy-url", shape.proxyUrl, fields["proxy-url"]),
    tlsServerName: fields["tls-server-name"],
    certificateAuthority,
    insecure,
  };
}

async function userPart(entry: Entry, cluster: ClusterFields): Promise<Partial<Credential>> {
  const fields = entry.parse(userSchema);
  const { token, username, password = "", as, exec } = fields;
  if (token && REDACTIONS.includes(token)) throw fault(entry, "token", REDACTED);
  const clientCertificate = await pemOf(entry, fields, "client-certificate");
  const clientKey = clientCertificate && (await pemOf(entry, fields, "client-key"));
  if (clientCertificate && !clientKey) throw fault(entry, "client-key", "is missing; a client certificate needs it");
  // Ignoring these would act with more rights than the file's author meant to give.
  const narrowing = (["as-uid", "as-groups", "as-user-extra"] as const).find((field) => isGiven(fields[field]));
  if (narrowing && !as) throw fault(entry, narrowing, "needs a user to impersonate. Add the field as");

  const tokenFile = fields.tokenFile ?? fields["token-file"];
  const extra = fields["as-user-extra"];
  return {
    clientCertificate,
    clientKey,
    token: token?.trim(),
    tokenFile: tokenFile && resolve(entry.folder, tokenFile),
    basicAuth: username ? { username, password } : undefined,
    impersonate: as ? { user: as, uid: fields["as-uid"], groups: fields["as-groups"], extra } : undefined,
    exec: exec && execOf(entry, exec, cluster),
    oidc: await oidcOf(entry, fields["auth-provider"]),
  };
}

function isGiven(value: string | object | undefined): boolean {
  return Object.keys(value ?? "").length > 0;
}

function execOf(entry: Entry, exec: NonNullable<UserFields["exec"]>, cluster: ClusterFields): ExecPlugin {
  const { command, env } = exec;
  const extension = cluster.extensions?.find(({ name }) => name === EXEC_EXTENSION)?.extension;
  return {
    ...exec,
    command: command.includes("/") || command.includes(sep) ? resolve(entry.folder, command) : command,
    env: env && Object.fromEntries(env.map(({ name, value }) => [name, value ?? ""])),
    clusterConfig: exec.provideClusterInfo ? z.json().safeParse(extension).data : undefined,
  };
}

async function oidcOf(entry: Entry, provider: UserFields["auth-provider"]): Promise<OidcLogin | undefined> {
  if (!provider) return undefined;
  if (provider.name !== "oidc") {
    const remedy = "Fetch a new kubeconfig, which uses an exec plugin such as gke-gcloud-auth-plugin or kubelogin";
    throw fault(entry, "auth-provider", `${JSON.stringify(provider.name)} has been removed from Kubernetes. ${remedy}`);
  }
  const config = provider.config ?? {};
  const issuer = config["idp-issuer-url"];
  if (issuer && !(URL.canParse(issuer) && /^https?:\/\//.test(issuer))) {
    throw fault(entry, "auth-provider", "needs an idp-issuer-url that starts with https://");
  }
  return {
    issuer,
    idToken: config["id-token"],
    // The refresh token stays in the file, since using a copy could spend it.
    kubeconfig: config["refresh-token"] ? { file: resolve(entry.file), user: entry.name } : undefined,
    clientId: config["client-id"],
    clientSecret: config["client-secret"],
    certificateAuthority: await pemOf(entry, config, "idp-certificate-authority"),
  };
}

/** From the field `<field>-data`, or else from the file that `<field>` names. */
async function pemOf<Field extends string>(
  entry: Entry,
  fields: NoInfer<Partial<Record<Field | `${Field}-data`, string>>>,
  field: Field,
): Promise<string | undefined> {
  const data = fields[`${field}-data`];
  const file = fields[field];
  if (data) {
    if (REDACTIONS.includes(data)) throw fault(entry, `${field}-data`, REDACTED);
    const pem = isPem(data) ? data : Buffer.from(data, "base64").toString();
    if (isPem(pem)) return pem;
    throw fault(entry, `${field}-data`, "is not a whole PEM file in base64. Copy it again");
  }
  if (!file) return undefined;
  // A key that was pasted here by mistake must not be shown as a path.
  if (/^LS0tLS1|-----BEGIN/.test(file)) throw fault(entry, field, `must name a file. Put its content in ${field}-data`);
  const path = resolve(entry.folder, file);
  const pem = await readText(path).catch((error: unknown) => {
    if (!(error instanceof Unreadable)) throw error;
    throw fault(entry, field, `names ${path}, which ${error.message}. Correct the path, or use ${field}-data`);
  });
  if (isPem(pem)) return pem;
  throw fault(entry, field, `names ${path}, which is not a PEM file. Correct the path`);
}

function isPem(text: string): boolean {
  return text.includes("-----BEGIN ") && text.includes("-----END ");
}
