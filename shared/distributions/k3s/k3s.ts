import type { Distribution } from "../distribution.ts";
import {
  bundledRuntime,
  cgroupsInspection,
  nodeSettings,
  revertScripts,
  rollbackScripts,
  snapshotScript,
} from "../rancher/rancher.ts";

import { restoreSteps } from "../rancher/restore.ts";
import { releases } from "./releases.ts";

export const k3s: Distribution = {
  name: "k3s",
  title: "k3s",
  build: { prefix: "k3s" },
  channelUrl: (channel) => `https://update.k3s.io/v1-release/channels/${channel}`,
  releases,
  installer: {
    kind: "image",
    image: "rancher/k3s-upgrade",
    inspections: { cgroups: cgroupsInspection },
    refusesOlderBuilds: { releasesUrl: "https://github.com/k3s-io/k3s/releases" },
  },
  snapshotScript,
  revertScripts,
  rollbackScripts,
  restoreSteps: (datastore) => restoreSteps("k3s", { server: "k3s", agent: "k3s-agent" }, datastore),
  staticPods: "none",
  nodeSettings: (annotations) => nodeSettings("k3s", annotations),
  bundledRuntime,
};
