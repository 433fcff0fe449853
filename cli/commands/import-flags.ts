import { UserError } from "../../shared/errors.ts";
import { type Credential, credentialSchema } from "../../shared/model/credential.ts";
import { CLUSTER_NAME_LABEL, type Labels } from "../../shared/model/labels.ts";
import { labelKeySchema, labelValueSchema, shortNameSchema } from "../../shared/model/names.ts";
import { listOf, quoted } from "../../shared/text/wording.ts";
import { clusterNameOf, type LoadedContext } from "../kubeconfig/load-contexts.ts";

export interface Candidate extends LoadedContext {
  name: string;
}

/** Each is `key=value`, or several of those with commas between. */
export function labelsFrom(flags: string[]): Labels {
  const pairs = flags
    .flatMap((flag) => flag.split(","))
    .map((text): [string, string] => {
      const [, key, value] = /^([^=]*)=(.*)$/s.exec(text) ?? [];
      if (key === undefined || value === undefined)
        throw new UserError(`--label ${quoted(text)} has no value; write it like ring=canary.`);
      const fault = labelKeySchema.safeParse(key).error ?? labelValueSchema.safeParse(value).error;
      if (fault) throw new UserError(`--label ${fault.issues[0]?.message}`);
      if (key === CLUSTER_NAME_LABEL) throw new UserError(`--label ${key} is always the cluster's name. Leave it out.`);
      return [key, value];
    });
  return Object.fromEntries(pairs);
}

function reachedAt(credential: Credential, apiServer: string): Credential {
  if (!credentialSchema.shape.server.safeParse(apiServer).success) {
    throw new UserError("--api-server is not a URL. Write one like https://edge-1.example.com:6443.");
  }
  return { ...credential, server: apiServer };
}

export function candidatesFrom(
  contexts: LoadedContext[],
  name: string | undefined,
  apiServer: string | undefined,
): Candidate[] {
  const single = name === undefined ? apiServer && "--api-server" : "A name";
  if (single && contexts.length > 1) {
    const found = listOf(contexts.map(clusterNameOf));
    throw new UserError(
      `${single} fits one cluster, and there are ${contexts.length}: ${found}. Choose one with --kubeconfig FILE or --context.`,
    );
  }
  const fault = name === undefined ? undefined : shortNameSchema.safeParse(name).error;
  if (fault) throw new UserError(`The cluster's name ${fault.issues[0]?.message}`);
  return contexts.map((each) => ({
    ...each,
    name: name ?? clusterNameOf(each),
    credential: apiServer === undefined ? each.credential : reachedAt(each.credential, apiServer),
  }));
}
