import type { Distribution, Part, Recipe } from "../model/recipe.ts";
import common from "./scripts/common.sh";
import inspectCgroups from "./scripts/inspect-cgroups.sh";
import inspectPackage from "./scripts/inspect-package.sh";
import apply from "./scripts/kubeadm-apply.sh";
import binary from "./scripts/kubeadm-binary.sh";
import checks from "./scripts/kubeadm-checks.sh";
import controlPlane from "./scripts/kubeadm-control-plane.sh";
import deb from "./scripts/kubeadm-deb.sh";
import download from "./scripts/kubeadm-download.sh";
import images from "./scripts/kubeadm-images.sh";
import kubelet from "./scripts/kubeadm-kubelet.sh";
import layout from "./scripts/kubeadm-layout.sh";
import manifests from "./scripts/kubeadm-manifests.sh";
import node from "./scripts/kubeadm-node.sh";
import packages from "./scripts/kubeadm-packages.sh";
import rpm from "./scripts/kubeadm-rpm.sh";
import run from "./scripts/kubeadm-run.sh";
import server from "./scripts/kubeadm-server.sh";
import rancherConfig from "./scripts/rancher-config.sh";
import snapshot from "./scripts/snapshot.sh";
import snapshotFiles from "./scripts/snapshot-files.sh";
import snapshotKubeadm from "./scripts/snapshot-kubeadm.sh";
import snapshotManifest from "./scripts/snapshot-manifest.sh";
import snapshotRancher from "./scripts/snapshot-rancher.sh";
import snapshotSqlite from "./scripts/snapshot-sqlite.sh";
import yaml from "./scripts/yaml.sh";

/** A script that exits with this has found something that no second try would mend. */
export const REFUSED_EXIT_CODE = 65;

const KUBEADM = [common, node, layout, binary, packages, deb, rpm, checks];

const SNAPSHOT_TAKERS: Record<Distribution, string[]> = {
  kubeadm: [snapshotManifest, snapshotKubeadm, snapshot],
  k3s: [rancherConfig, snapshotSqlite, snapshotRancher, snapshot],
  rke2: [rancherConfig, snapshotSqlite, snapshotRancher, snapshot],
};

/** Shared functions come first, and the step itself last. */
const FILES: Partial<Record<Part, string[]>> = {
  snapshot: [common, yaml, snapshotFiles],
  download: [...KUBEADM, manifests, images, download],
  apply: [...KUBEADM, manifests, run, server, apply],
  "control-plane": [...KUBEADM, manifests, run, server, controlPlane],
  kubelet: [...KUBEADM, run, kubelet],
};

/** What is looked at on a k3s or RKE2 node before it is changed, since its Node does not show it. */
export interface Inspection {
  distribution: "k3s" | "rke2";
  checks: ("cgroups" | "package")[];
}

const INSPECTIONS: Record<Inspection["checks"][number], string[]> = {
  cgroups: [yaml, rancherConfig, inspectCgroups],
  package: [inspectPackage],
};

/** It goes into every Job, so lines that are blank or only a comment stay behind. */
function joined(files: string[]): string {
  return files.join("\n").replace(/^[ \t]*(#.*)?\n/gm, "");
}

/** The whole text that `sh -c` runs for a part. None for those that run their distribution's own image. */
export function scriptOf({ distribution, part }: Recipe): string | undefined {
  const takers = part === "snapshot" ? SNAPSHOT_TAKERS[distribution] : [];
  const files = FILES[part];
  return files && joined([...files, ...takers]);
}

/** It only reads, and runs in the distribution's upgrade image. */
export function inspectionScript({ distribution, checks }: Inspection): string {
  return joined([`DISTRIBUTION=${distribution}`, common, ...checks.flatMap((check) => INSPECTIONS[check])]);
}
