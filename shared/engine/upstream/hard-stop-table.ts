import type { FlaggedComponent } from "../../model/observations.ts";

// What is known to break between minors. docs/preflight.md repeats it, and CONTRIBUTING.md says how to renew it.

/** The minors whose release notes were read for what stops a node that enters them. */
export const COVERAGE = { checked: "2026-12-30", firstMinor: 31, lastMinor: 37 };

const PULL = "https://github.com/kubernetes/kubernetes/pull";

/** A member may come to etcd `next` only from `safe` or later. */
export interface EtcdStop {
  next: string;
  safe: string;
  harm: string;
  /** A built-in upgrade of k3s or RKE2 goes through a release with a safe etcd by itself. */
  addsStop: boolean;
  /** `brings` is the first release with `next`. `pairs` is as far as kubeadm is known to take the minor before it. */
  kubeadm: { brings: string; pairs: string; source: string };
  source: string;
}

export const ETCD_STOPS: EtcdStop[] = [
  {
    // etcd's guide now asks for 3.5.32, for its tools for data of the v2 API. No distribution has that release.
    next: "v3.6.0",
    safe: "v3.5.26",
    harm: "removed members can return and cost the quorum",
    addsStop: true,
    kubeadm: { brings: "v1.34.0", pairs: "v3.5.24", source: `${PULL}/134779` },
    source: "https://etcd.io/blog/2025/zombie_members_upgrade/",
  },
  {
    next: "v3.7.0",
    safe: "v3.6.11",
    harm: "etcd does not support a rolling upgrade",
    addsStop: false,
    // Unconfirmed: that no patch of 1.36 goes past 3.6.8. The bump to 3.6.11 is only in the notes of 1.37.
    kubeadm: { brings: "v1.37.0", pairs: "v3.6.8", source: `${PULL}/138746` },
    source: "https://etcd.io/docs/v3.7/upgrades/upgrade_3_7/",
  },
];

export interface RemovedFlags {
  minor: number;
  program: "kubelet" | "etcd" | FlaggedComponent;
  /** A name that ends in `*` stands for all that begin so. */
  flags: string[];
  /** It is not confirmed that k3s and RKE2 fail on them, so they only warn. */
  unconfirmed?: true;
  source: string;
}

const changelog = (minor: number): string =>
  `https://github.com/kubernetes/kubernetes/blob/master/CHANGELOG/CHANGELOG-1.${minor}.md`;

/** kubeadm-checks.sh repeats the kubelet's. */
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

/** An RKE2 server exits if this is the only ingress controller that it is given. */
export const INGRESS_NGINX = {
  minor: 37,
  name: "ingress-nginx",
  source: "https://github.com/rancher/rke2/pull/11156",
};

export const CGROUP_V1 = {
  minor: 35,
  /** Linux has had cgroup v2 since 4.5. */
  kernelsWithoutV2: /^([23]\.|4\.[0-4]\.)/,
  /** They boot with cgroup v1 unless told otherwise. */
  systems:
    /^(Ubuntu (1\d|20)\.|Debian GNU\/Linux (9|10)\b|Amazon Linux 2$|(CentOS|Red Hat Enterprise|Rocky|Alma|Oracle)\D*[78]\b)/,
  source: changelog(35),
};

/** Planned, and put off twice before. */
export const CONTAINERD_1 = { minor: 38, source: `${PULL}/139121` };
