import { trimEnd } from "../../text/wording.ts";
import common from "../common/common.sh";
import { ARMING, guardScript, SAVING } from "../common/going-back.ts";
import guard from "../common/guard.sh";
import sharedRollback from "../common/rollback.sh";
import rollbackVersion from "../common/rollback-version.sh";
import saved from "../common/saved.sh";
import service from "../common/service.sh";
import takeSnapshot from "../common/snapshot.sh";
import snapshotFiles from "../common/snapshot-files.sh";
import yaml from "../common/yaml.sh";
import type { Distribution } from "../distribution.ts";
import { checkManualEdits } from "./preflight.ts";
import { RESTORE_STEPS } from "./restore.ts";
import apply from "./scripts/apply.sh";
import arm from "./scripts/arm.sh";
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
import rollback from "./scripts/rollback.sh";
import rollbackApply from "./scripts/rollback-apply.sh";
import rollbackKubelet from "./scripts/rollback-kubelet.sh";
import rollbackPrepare from "./scripts/rollback-prepare.sh";
import rpm from "./scripts/rpm.sh";
import run from "./scripts/run.sh";
import save from "./scripts/save.sh";
import server from "./scripts/server.sh";
import serverUpgrade from "./scripts/server-upgrade.sh";
import snapshot from "./scripts/snapshot.sh";
import snapshotManifest from "./scripts/snapshot-manifest.sh";
import upgradeApply from "./scripts/upgrade-apply.sh";

const RELEASES_URL = "https://dl.k8s.io/release";
const PULL = "https://github.com/kubernetes/kubernetes/pull";
/** Kubernetes' own `latest` may be an alpha, while fleetroll's is always a release. */
const CHANNEL_FILES: Record<string, string> = { stable: "stable", latest: "stable", testing: "latest" };
const INSTALLING = [layout, binary, packages, deb, rpm, checks];
const LIBRARY = [common, node, ...INSTALLING, manifests];
const SAVE = [...LIBRARY, saved, ...SAVING, save];
const SERVER = [...SAVE, run, server, serverUpgrade];
const ROLLBACK = [common, rollbackVersion, node, ...INSTALLING, manifests, service, saved, sharedRollback, rollback];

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
      download: [...LIBRARY, images, download],
      apply: [...SERVER, upgradeApply, apply],
      "control-plane": [...SERVER, controlPlane],
      kubelet: [common, node, guard, ...INSTALLING, run, kubelet],
    },
    variables: (kubernetes) => ({
      BINARIES_URL: trimEnd(kubernetes?.binaries ?? RELEASES_URL, "/"),
      KUBEADM_PATCHES: kubernetes?.patches ?? "",
    }),
  },
  snapshotScript: [common, yaml, snapshotFiles, snapshotManifest, snapshot, takeSnapshot],
  revertScripts: { arm: [...SAVE, service, ...ARMING, arm], guard: guardScript },
  rollbackScripts: {
    prepare: [...ROLLBACK, images, rollbackPrepare],
    kubelet: [...ROLLBACK, rollbackKubelet],
    apply: [...ROLLBACK, run, server, upgradeApply, rollbackApply],
  },
  restoreSteps: () => RESTORE_STEPS,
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
