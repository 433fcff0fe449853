import { type DistributionName, distributionWithImage } from "./distributions.ts";
import { refinedString } from "./names.ts";

export interface ImageParts {
  /** Everything before the tag, with the registry if one is written. */
  repository: string;
  /** The repository's last segment. */
  name: string;
  tag?: string;
  digest?: string;
}

export function parseImage(image: string): ImageParts {
  const at = image.indexOf("@");
  const tagged = at < 0 ? image : image.slice(0, at);
  const slash = tagged.lastIndexOf("/");
  // A colon before the last slash belongs to the registry's port.
  const colon = tagged.indexOf(":", slash + 1);
  const repository = colon < 0 ? tagged : tagged.slice(0, colon);
  return {
    repository,
    name: repository.slice(slash + 1),
    ...(colon >= 0 && { tag: tagged.slice(colon + 1) }),
    ...(at >= 0 && { digest: image.slice(at + 1) }),
  };
}

/** The distribution that this is the upgrade image of. */
export function flavorOfImage(image: string): DistributionName | undefined {
  return distributionWithImage(parseImage(image).name)?.name;
}

export function isUpgradeImage(image: string): boolean {
  return flavorOfImage(image) !== undefined;
}

const REGISTRY = /^([A-Za-z0-9][-A-Za-z0-9.]*|\[[0-9A-Fa-f:]+\])(:\d+)?$/;
const SEGMENT = /^[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*$/;

/** The grammar of an OCI image reference. The API server takes any text, and the pod then never starts. */
export function isImage(image: string): boolean {
  const { repository, tag, digest } = parseImage(image);
  const segments = repository.split("/");
  return (
    repository.length <= 255 &&
    segments.every(
      (part, index) => SEGMENT.test(part) || (index === 0 && segments.length > 1 && REGISTRY.test(part)),
    ) &&
    (tag === undefined || /^\w[\w.-]{0,127}$/.test(tag)) &&
    (digest === undefined || /^[A-Za-z][-+._A-Za-z0-9]*:[0-9A-Fa-f]{32,}$/.test(digest))
  );
}

export const imageSchema = refinedString(
  isImage,
  'is not an image; write one like registry.example.com/name:tag, with "-" for "+" in a tag',
);
