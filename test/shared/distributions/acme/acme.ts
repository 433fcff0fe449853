import common from "../../../../shared/distributions/common/common.sh";
import type { Distribution } from "../../../../shared/distributions/distribution.ts";
import snapshot from "./snapshot.sh";

/** A made-up distribution, with versions like `v1.34.3+acme2`. */
export const acme: Distribution = {
  name: "acme",
  title: "Acme",
  build: { prefix: "acme" },
  channelUrl: (channel) => `https://acme.example/channels/${channel}`,
  installer: { kind: "image", image: "acme/node-installer" },
  snapshotScript: [common, snapshot],
  revertScripts: { arm: [common, "on_host acme arm"], guard: [common, "on_host acme reverted"] },
  rollbackScripts: { prepare: [common, "on_host acme fetch"], kubelet: [common, "on_host acme install"] },
  restoreSteps: () => [{ text: "On a server:", commands: ['acme restore "$SNAPSHOT"'] }],
  staticPods: "none",
  async preflight({ steps }) {
    const unlicensed = steps.find(({ node }) => node.labels["acme.example/licence"] === "expired")?.node.name;
    if (!unlicensed) return [];
    return [{ effect: "blocks", reason: "NodeExcluded", message: `Renew the licence of ${unlicensed}.` }];
  },
};
