import { grantsFor, type Permission } from "../model/permissions.ts";

export const RENEW_ACCOUNT =
  "For fleetroll's own account, apply what fleetroll manifest prints, or run fleetroll import again with --service-account.";

export function permissionName({ verb, resource, group, namespace, name }: Permission): string {
  return `${verb} ${resource}${group && `.${group}`}${name ? ` named ${name}` : ""}${namespace ? ` in ${namespace}` : ""}`;
}

function grantsByVerb(namespaces: string[]): { permission: Permission; onlyFor?: string }[] {
  return grantsFor(namespaces).flatMap(({ verbs, onlyFor, ...place }) =>
    verbs.map((verb) => ({ permission: { verb, ...place }, onlyFor })),
  );
}

export function wantedPermissions(namespaces: string[]): Permission[] {
  return grantsByVerb(namespaces).map(({ permission }) => permission);
}

/** `allowed` has an answer for each of `wantedPermissions`. A missing one is `needed`, or a warning if only a feature needs it. */
export function judgePermissions(namespaces: string[], allowed: boolean[]): { needed: string[]; warnings: string[] } {
  const missing = grantsByVerb(namespaces).filter((_each, index) => !allowed[index]);
  const namesFor = (purpose: string | undefined): string[] =>
    missing.filter(({ onlyFor }) => onlyFor === purpose).map(({ permission }) => permissionName(permission));
  const purposes = [...new Set(missing.flatMap(({ onlyFor }) => onlyFor ?? []))];
  return {
    needed: namesFor(undefined),
    warnings: purposes.map(
      (purpose) => `The credential may not ${namesFor(purpose).join(", ")}, which is needed for ${purpose}.`,
    ),
  };
}
