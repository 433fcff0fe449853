import { type DistributionName, distributionNamed } from "./distributions.ts";

const OF_MINOR = /^(?:v|stable-)1\.(0|[1-9]\d{0,2})$/;

export const CHANNEL_NAMES = ["stable", "latest", "testing"];

export function isChannelName(text: string): boolean {
  return CHANNEL_NAMES.includes(text) || OF_MINOR.test(text);
}

/** The minor that a name such as `v1.34` or `stable-1.34` keeps to. */
export function minorOfChannel(name: string): number | undefined {
  const minor = OF_MINOR.exec(name)?.[1];
  return minor === undefined ? undefined : Number(minor);
}

/** Where the distribution's makers publish the channel of that name. */
export function upstreamChannel(distribution: DistributionName, name: string): string {
  const minor = minorOfChannel(name);
  return distributionNamed(distribution).channelUrl(minor === undefined ? name : `v1.${minor}`);
}

/** Such a channel is a file that holds a version. The others redirect to one. */
export function isTextChannel({ pathname }: URL): boolean {
  return pathname.endsWith(".txt");
}

/** The channel of one minor, beside this one on its server. */
export function siblingChannel(channel: string, minor: number): string {
  const url = new URL(channel);
  const name = isTextChannel(url) ? `stable-1.${minor}.txt` : `v1.${minor}`;
  url.pathname = url.pathname.replace(/\/[^/]*\/?$/, `/${name}`);
  return url.href;
}
