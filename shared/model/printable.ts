import type { Resource } from "./resource.ts";
import { HIDDEN, secretContent } from "./secret.ts";
import { editUrls, hiddenUrl } from "./secret-urls.ts";

/** A resource as it may be shown: with no trace of a Secret's values, or of the secret parts of a URL. */
export function printable(resource: Resource): Resource {
  if (resource.kind !== "Secret") return editUrls(resource, hiddenUrl);
  const { apiVersion, kind, metadata } = resource;
  const { data, ...content } = secretContent(resource);
  const hidden = Object.fromEntries(Object.keys(data).map((key) => [key, HIDDEN]));
  return { apiVersion, kind, metadata, ...content, data: hidden };
}
