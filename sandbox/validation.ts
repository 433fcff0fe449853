import type { JobManifest } from "../shared/model/job-manifest.ts";
import type { Labels } from "../shared/model/labels.ts";
import type { Refusal } from "../shared/model/observations.ts";

// The API server's rules for names and labels. They are independent of the model's, so that they can expose its
// mistakes.

const NAME_PART = /^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$/;
const SUBDOMAIN = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;
const MAX_ANNOTATION_BYTES = 256 * 1024;

interface Marks {
  labels: Labels;
  annotations: Labels;
}

function isKey(key: string): boolean {
  const slash = key.indexOf("/");
  const prefixFits = slash === -1 || (slash <= 253 && SUBDOMAIN.test(key.slice(0, slash)));
  return prefixFits && NAME_PART.test(key.slice(slash + 1));
}

function badValue(field: string, value: string): string {
  return `${field}: Invalid value: ${JSON.stringify(value)}`;
}

export function metadataError(field: string, { labels, annotations }: Marks): string | undefined {
  for (const [key, value] of Object.entries(labels)) {
    if (!isKey(key)) return badValue(`${field}.labels`, key);
    if (value !== "" && !NAME_PART.test(value)) return badValue(`${field}.labels`, value);
  }
  let bytes = 0;
  for (const [key, value] of Object.entries(annotations)) {
    if (!isKey(key.toLowerCase())) return badValue(`${field}.annotations`, key);
    bytes += key.length + Buffer.byteLength(value);
  }
  return bytes > MAX_ANNOTATION_BYTES ? `${field}.annotations: Too long` : undefined;
}

export function nameError(name: string, longest: number): string | undefined {
  return name.length <= longest && SUBDOMAIN.test(name) ? undefined : badValue("metadata.name", name);
}

export function invalid(kind: string, name: string, problem: string): Refusal {
  return { status: 422, message: `${kind} "${name}" is invalid: ${problem}` };
}

export function invalidJob({ metadata, spec }: JobManifest): Refusal | undefined {
  const problem =
    nameError(metadata.name, 63) ??
    metadataError("metadata", metadata) ??
    metadataError("spec.template", spec.template.metadata) ??
    (spec.backoffLimit < 0 ? badValue("spec.backoffLimit", String(spec.backoffLimit)) : undefined) ??
    (spec.template.spec.containers[0].image ? undefined : "spec.template.spec.containers[0].image: Required value");
  return problem === undefined ? undefined : invalid("Job.batch", metadata.name, problem);
}
