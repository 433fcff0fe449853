import type { Resource } from "./resource.ts";
import { HIDDEN, secretContent } from "./secret.ts";

/** A resource as it may be shown: with no trace of a Secret's values, or of the login in a channel's URL. */
export function printable(resource: Resource): Resource {
  if (resource.kind === "Secret") {
    const { apiVersion, kind, metadata } = resource;
    const { data, ...content } = secretContent(resource);
    const hidden = Object.fromEntries(Object.keys(data).map((key) => [key, HIDDEN]));
    return { apiVersion, kind, metadata, ...content, data: hidden };
  }
  if (resource.kind !== "Plan" || resource.spec.channel === undefined) return resource;
  const channel = resource.spec.channel.replace(/^(https?:\/\/)[^/?#]*@/i, `$1${HIDDEN}@`);
  return { ...resource, spec: { ...resource.spec, channel } };
}
