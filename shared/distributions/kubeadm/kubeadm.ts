import { trimEnd } from "../../text/wording.ts";
import common from "../common/common.sh";
import takeSnapshot from "../common/snapshot.sh";
import snapshotFiles from "../common/snapshot-files.sh";
import yaml from "../common/yaml.sh";
import type { Distribution } from "../distribution.ts";
import { checkManualEdits } from "./preflight.ts";
import apply from "./scripts/apply.sh";
import binary from "./scripts/binary.sh";
import checks from "./scripts/checks.sh";
import controlPlane from "./scripts/control-plane.sh";
import deb from "./scripts/deb.sh";
import download from "./scripts/download.sh";
import images from "./scripts/images.sh";
import kubelet from "./scripts/kubelet.sh";
import layout from "./scripts/layout.sh";
import manifests from "./scripts/manifests.sh";
import node from "./scripts/node.sh";
import packages from "./scripts/packages.sh";
import rpm from "./scripts/rpm.sh";
import run from "./scripts/run.sh";
import server from "./scripts/server.sh";
import snapshot from "./scripts/snapshot.sh";
import snapshotManifest from "./scripts/snapshot-manifest.sh";

const RELEASES_URL = "https://dl.k8s.io/release";
const PULL = "https://github.com/kubernetes/kubernetes/pull";
/** Kubernetes' own `latest` may be an alpha, while fleetroll's is always a release. */
const CHANNEL_FILES: Record<string, string> = { stable: "stable", latest: "stable", testing: "latest" };
const LIBRARY = [common, node, layout, binary, packages, deb, rpm, checks];

export const kubeadm: Distribution = {
  name: "kubeadm",
  title: "kubeadm",
  config: {
    location: "ConfigMap kube-system/kubeadm-config",
    read: (reader) => reader.read({ kind: "kubeadmConfig" }),
  },
  channelUrl: (channel) => `${RELEASES_URL}/${CHANNEL_FILES[channel] ?? `stable-${channel.slice(1)}`}.txt`,
  installer: {
    kind: "scripts",
    scripts: {
      download: [...LIBRARY, manifests, images, download],
      apply: [...LIBRARY, manifests, run, server, apply],
      "control-plane": [...LIBRARY, manifests, run, server, controlPlane],
      kubelet: [...LIBRARY, run, kubelet],
    },
    variables: (kubernetes) => ({
      BINARIES_URL: trimEnd(kubernetes?.binaries ?? RELEASES_URL, "/"),
      KUBEADM_PATCHES: kubernetes?.patches ?? "",
    }),
  },
  snapshotScript: [common, yaml, snapshotFiles, snapshotManifest, snapshot, takeSnapshot],
  revertScripts: { arm: [common], guard: [common] },
  rollbackScripts: { prepare: [common], kubelet: [common], apply: [common] },
  staticPods: "before-kubelet",
  etcd: {
    changes: {
      "v3.6.0": { firstRelease: "v1.34.0", newestBefore: "v3.5.24", source: `${PULL}/134779` },
      // Not confirmed: that no patch of 1.36 goes past 3.6.8. The bump to 3.6.11 is only in the notes of 1.37.
      "v3.7.0": { firstRelease: "v1.37.0", newestBefore: "v3.6.8", source: `${PULL}/138746` },
    },
    howToUpgrade: "by its tag in /etc/kubernetes/manifests/etcd.yaml on one server after another",
  },
  preflight: checkManualEdits,
};
