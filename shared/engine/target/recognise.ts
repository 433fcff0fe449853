import { canBeVersion, isDated, isDotted } from "../../model/channel-answer.ts";
import type { Channel } from "../../model/records/upgrade-record.ts";
import { parseVersion } from "../../model/version.ts";
import { quoted } from "../../text/wording.ts";
import type { Source } from "./sources.ts";

// Whether a channel's answer is a release of that channel.

const MINOR_CHANNEL = /\/(?:v|stable-|latest-)?(\d+)\.(\d+)(?:\.txt)?\/?$/;
const COMMIT = /^[0-9a-f]{7,40}$/;

/** What comes before the number, such as `release` in `release-v1.2`. */
function prefixOf(version: string): string {
  return version.replace(/[-_.]?v?\d.*/i, "").toLowerCase();
}

function isSameSeries(version: string, before: string): boolean {
  const both = (test: (text: string) => boolean): boolean => test(version) && test(before);
  if (both((text) => COMMIT.test(text.split("-").at(-1) ?? "")) || both((text) => !/\d/.test(text))) return true;
  if (prefixOf(version) !== prefixOf(before)) return false;
  // `v2` may be followed by `v2.1`. The other way round is how `/login/v2` would follow a release.
  return isDotted(version) || (!isDotted(before) && (isDated(version) || !isDated(before)));
}

function misfitOfMinor(url: string, version: string): string | undefined {
  const [, major, minor] = MINOR_CHANNEL.exec(url.replace(/[?#].*/s, "")) ?? [];
  const given = /(\d+)\.(\d+)/.exec(version);
  if (!given || given[1] !== major || given[2] === minor) return undefined;
  return `answered ${version}, which is not of v${major}.${minor}`;
}

function misfitOfFlavor({ flavor }: Source, version: string, before = ""): string | undefined {
  const [given, had] = [parseVersion(version)?.flavor, parseVersion(before)?.flavor];
  const wanted = given === undefined ? had : (flavor ?? had);
  return wanted === undefined || given === wanted ? undefined : `answered ${version}, which is no release of ${wanted}`;
}

/** As the end of a sentence about the channel. `before` is the target that the same channel has given. */
export function whyNoRelease(
  source: Source,
  url: string,
  { version, codename }: NonNullable<Channel["answer"]>,
  before: string | undefined,
): string | undefined {
  const misfit = canBeVersion(version, codename)
    ? (misfitOfMinor(url, version) ?? misfitOfFlavor(source, version, before))
    : `answered ${quoted(version)}, which cannot be a version`;
  if (misfit) return `${misfit}. Check its URL and its login, or set a version.`;
  if (before === undefined || isSameSeries(version, before)) return undefined;
  return `answered ${version}, which is not named like its release ${before}. If it is a release, apply ${source.subject} once with that version, and then with the channel again.`;
}
