import type { FlaggedComponent } from "../model/observations.ts";

// The "hard stops": what is known to break between minors, in any distribution. CONTRIBUTING.md says how to update it.

/** The minors whose release notes were checked for breaking changes. */
export const COVERAGE = { checked: "2026-12-30", firstMinor: 31, lastMinor: 37 };

const PULL = "https://github.com/kubernetes/kubernetes/pull";

/** An etcd member may be upgraded to `next` only from `safe` or later. */
export interface EtcdRule {
  next: string;
  safe: string;
  harm: string;
  /** Where a distribution lists its releases, a built-in upgrade goes through one with a safe etcd. */
  addsHop: boolean;
  source: string;
}

export const ETCD_RULES: EtcdRule[] = [
  {
    // etcd's guide now asks for 3.5.32, for its tools for data of the v2 API. No distribution has that release.
    next: "v3.6.0",
    safe: "v3.5.26",
    harm: "removed members can return and cost the quorum",
    addsHop: true,
    source: "https://etcd.io/blog/2025/zombie_members_upgrade/",
  },
  {
    next: "v3.7.0",
    safe: "v3.6.11",
    harm: "etcd does not support a rolling upgrade",
    addsHop: false,
    source: "https://etcd.io/docs/v3.7/upgrades/upgrade_3_7/",
  },
];

export interface RemovedFlags {
  minor: number;
  program: "kubelet" | "etcd" | FlaggedComponent;
  /** A name that ends in `*` stands for all that begin so. */
  flags: string[];
  /** It is not confirmed that a node fails on them, so they only warn. */
  unconfirmed?: true;
  source: string;
}

const changelog = (minor: number): string =>
  `https://github.com/kubernetes/kubernetes/blob/master/CHANGELOG/CHANGELOG-1.${minor}.md`;

/** kubeadm/scripts/checks.sh repeats the kubelet's. */
export const REMOVED_FLAGS: RemovedFlags[] = [
  { minor: 31, program: "kubelet", flags: ["keep-terminated-pod-volumes"], source: `${PULL}/122082` },
  { minor: 31, program: "kubelet", flags: ["iptables-drop-bit", "iptables-masquerade-bit"], source: `${PULL}/122363` },
  { minor: 31, program: "kube-proxy", flags: ["proxy-port-range"], source: `${PULL}/126293` },
  {
    minor: 31,
    program: "kube-controller-manager",
    flags: [
      "horizontal-pod-autoscaler-downscale-delay",
      "horizontal-pod-autoscaler-upscale-delay",
      "volume-host-allow-local-loopback",
      "volume-host-cidr-denylist",
    ],
    source: changelog(31),
  },
  { minor: 33, program: "kube-apiserver", flags: ["cloud-config", "cloud-provider"], source: changelog(33) },
  { minor: 34, program: "kubelet", flags: ["cloud-config"], source: `${PULL}/130161` },
  { minor: 34, program: "kubelet", flags: ["register-schedulable"], source: `${PULL}/122384` },
  { minor: 35, program: "kubelet", flags: ["pod-infra-container-image"], source: `${PULL}/133779` },
  {
    minor: 37,
    program: "kubelet",
    flags: [
      "application-metrics-count-limit",
      "boot-id-file",
      "container-hints",
      "containerd",
      "containerd-namespace",
      "enable-load-reader",
      "event-storage-age-limit",
      "event-storage-event-limit",
      "global-housekeeping-interval",
      "log-cadvisor-usage",
      "machine-id-file",
      "storage-driver-buffer-duration",
      "storage-driver-db",
      "storage-driver-host",
      "storage-driver-password",
      "storage-driver-secure",
      "storage-driver-table",
      "storage-driver-user",
    ],
    source: `${PULL}/139870`,
  },
  { minor: 37, program: "kube-controller-manager", flags: ["concurrent-service-syncs"], source: `${PULL}/138002` },
  {
    minor: 37,
    program: "etcd",
    flags: ["experimental-*"],
    // k3s and RKE2 hand etcd a configuration file, and no flags.
    unconfirmed: true,
    source: "https://etcd.io/docs/v3.7/upgrades/upgrade_3_7/",
  },
];

export const CGROUP_V1 = {
  minor: 35,
  /** Linux has had cgroup v2 since 4.5. */
  kernelsWithoutV2: /^([23]\.|4\.[0-4]\.)/,
  /** They boot with cgroup v1 unless told otherwise. */
  systems:
    /^(Ubuntu (1\d|20)\.|Debian GNU\/Linux (9|10)\b|Amazon Linux 2$|(CentOS|Red Hat Enterprise|Rocky|Alma|Oracle)\D*[78]\b)/,
  source: changelog(35),
};

/** The end of containerd 1.x is planned for this minor, and has been postponed twice before. */
export const CONTAINERD_1 = { minor: 38, source: `${PULL}/139121` };
