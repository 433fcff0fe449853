import { listedRelease } from "../shared/engine/releases.ts";
import { parseImage } from "../shared/model/image.ts";
import { displayForm, standing } from "../shared/model/version.ts";

/**
 * What `rancher/k3s-upgrade` prints as it exits with 1, leaving the node as it was. It compares versions without their
 * suffixes, and builds by their months. `rke2-upgrade` compares neither.
 */
export function k3sUpgradeRefusal(image: string, running: string): string | undefined {
  const { name, tag = "" } = parseImage(image);
  if (name !== "k3s-upgrade") return undefined;
  const wanted = displayForm(tag);
  const bare = (version: string): string => version.replace(/[-+].*/, "");
  if (standing(bare(running), bare(wanted)) === "newer") {
    return `Error: Current k3s version ${running} is higher than k3s version ${wanted}`;
  }
  const [from, to] = [running, wanted].map((version) => listedRelease(version)?.month);
  return from && to && from > to ? `Error: Current build date ${from} is more recent than ${to}` : undefined;
}
