import * as z from "zod";
import { nearest } from "../text/suggest.ts";
import { quoted } from "../text/wording.ts";
import { SECOND } from "../time/clock.ts";
import { CHANNEL_NAMES, isChannelName } from "./channel.ts";
import { DISTRIBUTION_NAMES, type DistributionName, distributionNamed } from "./distributions.ts";
import {
  closedObject,
  durationOfAtLeast,
  httpUrlSchema,
  optional,
  refuse,
  requireOneOf,
  scalarOrMap,
} from "./fields.ts";
import { isImage } from "./image.ts";
import { distributionNameOf, exampleBuilds, isRelease, minorOf, releaseFor } from "./release.ts";
import { withoutBuild } from "./version.ts";

type PerDistribution = string | Partial<Record<DistributionName, string>>;

function problemWithVersion(text: string): string | undefined {
  if (isRelease(text)) return undefined;
  if (isRelease(`v${text}`)) return `${quoted(text)} lacks its "v"; write v${text}`;
  const minor = /^v?(1\.\d{1,3})$/.exec(text)?.[1];
  if (minor) return `${quoted(text)} names no patch; write one like v${minor}.3, or follow the channel v${minor}`;
  if (isChannelName(text)) return `${quoted(text)} is a channel, not a version; write channel: ${text}`;
  return `${quoted(text)} is not a Kubernetes version; write one like v1.34.3, ${exampleBuilds("v1.34.3")}`;
}

function problemWithChannel(text: string): string | undefined {
  if (isChannelName(text) || (httpUrlSchema.safeParse(text).success && URL.canParse(text))) return undefined;
  const forms = `${CHANNEL_NAMES.join(", ")}, a minor like v1.34, or a URL that starts with https:// or http://`;
  // It may be a URL that holds a token.
  if (!/^[\w.+-]+$/.test(text)) return `is not a channel; write ${forms}`;
  if (isChannelName(`v${text}`)) return `${quoted(text)} lacks its "v"; write v${text}`;
  const version = [text, `v${text}`].find(isRelease);
  if (version) return `${quoted(text)} is a version, not a channel; write version: ${version}`;
  const meant = nearest(text, CHANNEL_NAMES);
  return `${quoted(text)} is not a channel; ${meant ? `did you mean "${meant}"?` : `write ${forms}`}`;
}

function textCheckedBy(problemWith: (text: string) => string | undefined): z.ZodString {
  return z.string().superRefine((text, context) => {
    const problem = problemWith(text);
    if (problem !== undefined) refuse(context, [], problem);
  });
}

function perDistribution(one: z.ZodString, example: string): z.ZodType<PerDistribution, PerDistribution> {
  const each = closedObject(Object.fromEntries(DISTRIBUTION_NAMES.map((name) => [name, one.optional()]))).refine(
    (given) => DISTRIBUTION_NAMES.some((distribution) => given[distribution] !== undefined),
    `is empty; give a value for one of ${DISTRIBUTION_NAMES.join(", ")}`,
  );
  return scalarOrMap(one, each, `must be text like ${example}, or a map like {${DISTRIBUTION_NAMES[0]}: ${example}}`);
}

const versionSchema = textCheckedBy(problemWithVersion);

const registrySchema = z
  .string()
  .refine(
    (text) => /^[^/]*[.:]|^localhost(\/|$)/.test(text) && isImage(`${text.replace(/\/$/, "")}/image`),
    "is not a registry; write a host with no https:// and no login, like registry.example.com:5000/mirror",
  );

const binariesSchema = httpUrlSchema
  .refine(
    (text) => !/^\w+:\/\/[^/]*@/.test(text),
    "holds a login, which anybody who can read a Job would see; name a mirror that nodes can read without one",
  )
  .refine((text) => !/[?#]/.test(text), "has a ? or a #, but paths are added to its end; name the mirror's folder");

export const imageSchema = z
  .string()
  .refine(isImage, "is not an image; write one like registry.example.com/busybox:1.37");

const revertSchema = closedObject({
  after: optional(durationOfAtLeast(SECOND), "How much of the node's uptime its new version may spend failing.", "10m"),
  restoreSnapshot: optional(
    z.boolean(),
    "Lets a lone k3s or RKE2 server undo more than a patch, from a snapshot. Writes since then are lost.",
    "false",
  ),
});

const fieldsSchema = closedObject({
  channel: optional(
    perDistribution(textCheckedBy(problemWithChannel), "stable"),
    "`stable`, `latest`, `testing`, a minor such as `v1.34`, or a URL; or a map of these by distribution.",
  ),
  version: optional(
    perDistribution(versionSchema, "v1.34.3"),
    "Instead of `channel`: a release such as `v1.34.3`, or a map of releases by distribution.",
  ),
  via: optional(
    z.array(versionSchema).min(1, "is empty; leave it out to stop at each minor's newest patch"),
    "The stops on the way to the target, oldest first. Without it, each is its minor's newest patch.",
  ),
  registry: optional(registrySchema, "A mirror of Docker Hub, for the Jobs' images."),
  binaries: optional(
    binariesSchema,
    "A mirror of kubeadm, kubelet and kubectl. It cannot have a login or a query.",
    "https://dl.k8s.io/release",
  ),
  patches: optional(
    z
      .string()
      .regex(/^\/\P{Cc}*$/u, "is not an absolute path; name a folder on the nodes, like /etc/kubernetes/patches"),
    "kubeadm's `--patches`: an absolute path on every node.",
  ),
  snapshot: optional(z.boolean(), "Saves the datastore before each minor's first server.", "true"),
  jobTimeout: optional(
    durationOfAtLeast(SECOND),
    "The deadline of each Job. On k3s and RKE2 it includes the kubelet's restart.",
    "30m",
  ),
  image: optional(imageSchema, "Runs fleetroll's own scripts. It needs busybox's applets.", "busybox:1.37"),
  revert: optional(
    scalarOrMap(z.boolean(), revertSchema, "must be true, false, or a map like {after: 10m}"),
    "A node whose new version does not come up goes back by itself, where that is safe.",
    "true",
  ),
});
export type Kubernetes = z.output<typeof fieldsSchema>;

/** Reads a field that is either one value or a map by distribution. */
export function valueForDistribution(
  field: PerDistribution | undefined,
  distribution: DistributionName,
): string | undefined {
  return typeof field === "string" ? field : field?.[distribution];
}

export function pinnedVersionFor({ version }: Kubernetes, distribution: DistributionName): string | undefined {
  const written = valueForDistribution(version, distribution);
  return written && releaseFor(distribution, written);
}

function checkVersionSuffixes({ version }: Kubernetes, context: z.RefinementCtx): void {
  if (typeof version !== "object") return;
  for (const distribution of DISTRIBUTION_NAMES) {
    const written = version[distribution];
    if (written === undefined || releaseFor(distribution, written)) continue;
    const bare = withoutBuild(written);
    const message = `${written} is a release of ${distributionNameOf(written)}; write ${releaseFor(distribution, bare)}`;
    refuse(context, ["version", distribution], message);
  }
}

function problemWithStep(from: string, to: string): string | undefined {
  const [minor, step] = [minorOf(from), minorOf(to) - minorOf(from)];
  if (step === 0) return `${to} is of the same minor as ${from}; keep one version for each minor`;
  if (step < 0) return `${to} comes after the newer ${from}; list the oldest first`;
  if (step === 1) return undefined;
  return `the step from ${from} to ${to} skips v1.${minor + 1}, and Kubernetes allows one minor at a time; add a version of it`;
}

/** Each problem comes with its index in `via`. A stop may be for one distribution alone, so each has its own path. */
function problemsOnPath(kubernetes: Kubernetes, distribution: DistributionName): [number, string | undefined][] {
  const stops = [...(kubernetes.via ?? []).entries()].filter(([, stop]) => releaseFor(distribution, stop));
  const target = pinnedVersionFor(kubernetes, distribution) && valueForDistribution(kubernetes.version, distribution);
  const sorted = stops.every(([, stop], position) => minorOf(stops[position - 1]?.[1] ?? stop) <= minorOf(stop));
  return stops.map(([index, stop], position) => {
    if (target && minorOf(stop) >= minorOf(target)) {
      return [index, `${stop} is not below the minor of the target, ${target}; list only the stops before it`];
    }
    const before = stops[position - 1]?.[1];
    // In an unsorted list, an apparent gap may be filled elsewhere.
    if (!sorted) return [index, before && minorOf(before) > minorOf(stop) ? problemWithStep(before, stop) : undefined];
    const last = position === stops.length - 1;
    return [
      index,
      (before && problemWithStep(before, stop)) ?? (last ? target && problemWithStep(stop, target) : undefined),
    ];
  });
}

function checkViaPath(kubernetes: Kubernetes, context: z.RefinementCtx): void {
  const { via = [], version, channel } = kubernetes;
  if (!via.every(isRelease)) return;
  const named = DISTRIBUTION_NAMES.filter(
    (each) => pinnedVersionFor(kubernetes, each) ?? valueForDistribution(channel, each),
  );
  if (named.some((each) => !isRelease(valueForDistribution(version, each) ?? "v1.0.0"))) return;
  // The bare stops alone may have gaps that a distribution's own stops fill, in a fleet with no other distribution.
  const withOwnStops = named.filter(
    (each) => distributionNamed(each).build && via.some((stop) => distributionNameOf(stop) === each),
  );
  const problems = (withOwnStops.length > 0 ? withOwnStops : named).flatMap((each) => problemsOnPath(kubernetes, each));
  const found = new Map(problems.flatMap(([index, problem]) => (problem ? [[index, problem] as const] : [])));
  for (const [index, problem] of found) refuse(context, ["via", index], problem);
}

/** An Upgrade's `kubernetes`. */
export const kubernetesSchema = fieldsSchema.superRefine((kubernetes, context) => {
  requireOneOf(context, kubernetes, ["channel", "version"]);
  checkVersionSuffixes(kubernetes, context);
  checkViaPath(kubernetes, context);
});
