import type * as z from "zod";
import { clusterSchema } from "../../shared/model/cluster.ts";
import { OWN_API_VERSION } from "../../shared/model/metadata.ts";
import { planSchema } from "../../shared/model/plan.ts";
import type { Resource } from "../../shared/model/resource.ts";
import { secretSchema } from "../../shared/model/secret.ts";
import { upgradeSchema } from "../../shared/model/upgrade.ts";
import { nearest } from "../../shared/text/suggest.ts";
import { quoted } from "../../shared/text/wording.ts";
import { fieldOf, type Tree, textOf } from "./tree.ts";

export interface Kind {
  kind: Resource["kind"];
  apiVersion: string;
  schema: z.ZodType<Resource>;
}

export type Identity =
  ({ is: "resource" } & Kind) | { is: "list"; items: Tree[] } | { is: "skipped" | "wrong"; message: string };

export const KINDS: Kind[] = [
  { kind: "Plan", apiVersion: "upgrade.cattle.io/v1", schema: planSchema },
  { kind: "Secret", apiVersion: "v1", schema: secretSchema },
  { kind: "Cluster", apiVersion: OWN_API_VERSION, schema: clusterSchema },
  { kind: "Upgrade", apiVersion: OWN_API_VERSION, schema: upgradeSchema },
];

function wrong(message: string): Identity {
  return { is: "wrong", message };
}

/** A slip in `kind` or `apiVersion` must not pass for somebody else's kind, and be skipped. */
function slipIn(kind: string, apiVersion: string): Identity | undefined {
  const named = KINDS.find((known) => known.kind.toLowerCase() === kind.normalize("NFKC").toLowerCase());
  if (named && (apiVersion === "" || apiVersion === "v1" || isSlipFor(apiVersion, named.apiVersion))) {
    return wrong(`its apiVersion or kind is wrong; write apiVersion: ${named.apiVersion} and kind: ${named.kind}`);
  }
  const siblings = KINDS.filter((known) => known.apiVersion === apiVersion).map((known) => known.kind);
  // Kubernetes has many more kinds in v1.
  if (siblings.length === 0 || (apiVersion === "v1" && !nearest(kind, siblings))) return undefined;
  if (kind === "Rollout") return wrong("a Rollout is made by fleetroll, never from a file; apply its Upgrade");
  return wrong(`${apiVersion} has no kind ${quoted(kind)}; write ${nearest(kind, siblings) ?? siblings.join(" or ")}`);
}

function isSlipFor(apiVersion: string, known: string): boolean {
  const [group = "", knownGroup = ""] = [apiVersion, known].map((text) => text.split("/")[0]);
  return nearest(group, [knownGroup]) !== undefined && Math.abs(group.length - knownGroup.length) <= 4;
}

export function identify(tree: Tree): Identity {
  if (tree.type === "null") return { is: "list", items: [] };
  if (tree.type === "list") return { is: "list", items: tree.items };
  if (tree.type !== "map") return wrong("this is not a resource, which has apiVersion, kind and metadata");
  const kind = textOf(tree, "kind");
  const apiVersion = textOf(tree, "apiVersion") ?? "";
  const name = textOf(fieldOf(tree, "metadata"), "name");
  const title = `${kind ?? "a document"}${name === undefined ? "" : ` ${quoted(name)}`}`;
  if (fieldOf(tree, "sops")?.type === "map") {
    const what = title.includes("ENC[") ? "a document" : title;
    return { is: "skipped", message: `skipped ${what}, which is still encrypted by SOPS; pipe sops --decrypt to -f -` };
  }
  const items = fieldOf(tree, "items");
  // `get` and `validate` print their items under no kind.
  if (items && (kind === undefined || kind.endsWith("List"))) {
    if (items.type === "list" || items.type === "null") return identify(items);
    return wrong("items must be a list of resources");
  }
  if (kind === undefined) return wrong("this document has no kind; add apiVersion and kind, or leave the file out");
  const known = KINDS.find((candidate) => candidate.kind === kind && candidate.apiVersion === apiVersion);
  if (known) return { is: "resource", ...known };
  if (kind === "Config" && fieldOf(tree, "clusters")) {
    return { is: "skipped", message: "skipped a kubeconfig; give it with --kubeconfig" };
  }
  const message = `skipped ${title}${apiVersion && ` (${apiVersion})`}, a kind that fleetroll does not use`;
  return slipIn(kind, apiVersion) ?? { is: "skipped", message };
}
