/// <reference path="./common/text.d.ts" />
import type { Labels } from "../model/labels.ts";
import type { Answer, NodeView, Read, ReadKind } from "../model/observations.ts";
import type { Condition } from "../model/reasons.ts";
import type { Part } from "../model/recipe.ts";
import type { UpgradeSpec } from "../model/upgrade.ts";

/**
 * All that fleetroll knows about one Kubernetes distribution. To add one, make a folder that exports a `Distribution`,
 * and add it to `table.ts`. An Upgrade's `kubernetes` field then accepts its name, its clusters are detected, and the
 * engine builds their Plans: for each minor, a pull on every node, a snapshot, the servers, and then the workers.
 *
 * The schemas in shared/model read the table, so a distribution may import only types from there, and nothing from
 * the engine.
 */
export interface Distribution {
  /** In lower case. It is the key in `kubernetes.version` and `kubernetes.channel`, and begins its Plans' names. */
  name: string;
  /** As written in a sentence. */
  title: string;

  /** The suffix of its versions, by which its clusters are detected. Without one, it needs `config`. */
  build?: {
    /** Letters and digits, before the build's number: `rke2r` for `v1.34.3+rke2r1`. */
    prefix: string;
    /** The kubelet of a release candidate reports the final release. */
    hidesPreRelease?: boolean;
  };
  /** The configuration that it keeps in a cluster. A cluster with plain versions is detected by having it. */
  config?: {
    /** Where it is, for the message that it is missing. */
    location: string;
    read(reader: Reader): Promise<ClusterConfig | null>;
  };
  /**
   * The URL of one of its channels: `stable`, `latest`, `testing`, or a minor such as `v1.34`. A URL that ends in
   * `.txt` must serve a version, and any other must redirect to one. The channels must share one folder.
   */
  channelUrl(channel: string): string;
  /** With it, the engine chooses intermediate versions that upgrade etcd safely, and the preflight checks them. */
  releases?: ReleaseTable;

  installer: ImageInstaller | ScriptInstaller;
  /**
   * Saves the datastore on one server, before any server is upgraded. It must print `snapshot: PATH`, as
   * `report_snapshot` in common/snapshot-files.sh does.
   */
  snapshotScript: Script;
  revertScripts: RevertScripts;
  rollbackScripts: RollbackScripts;
  /** How a person restores a snapshot, in upstream's order. docs/guides/restore-a-snapshot.md has the same commands. */
  restoreSteps(datastore: "etcd" | "sqlite"): RestoreStep[];
  /**
   * Its control plane's static pods: there are `none`, or it replaces them itself `after-kubelet` has restarted, or a
   * `ScriptInstaller` upgrades them `before-kubelet`.
   */
  staticPods: "none" | "after-kubelet" | "before-kubelet";
  /** The default of `strategy.verifyTimeout` for its nodes, if ten minutes are too few. */
  verifyTimeoutMs?: number;

  /** What a Node's annotations tell of its settings. It is called for every Node, whatever its distribution. */
  nodeSettings?(annotations: Labels): NodeSettings | undefined;
  /** What a Node's runtime version contains if the runtime comes with the distribution, and is upgraded with it. */
  bundledRuntime?: string;
  /** For a distribution with no `releases`, whose etcd version can be read from a static pod. */
  etcd?: {
    /**
     * By the `next` of each of `ETCD_RULES`: the first release that installs that etcd, and the newest etcd that the
     * minor before it is known to install.
     */
    changes: Record<string, { firstRelease: string; newestBefore: string; source: string }>;
    /** Follows "run etcd v3.5.26 first, ". */
    howToUpgrade: string;
  };
  /** Checks of its own. It is called for every cluster, and must go by the nodes and steps that it is given. */
  preflight?(context: DistributionPreflight): Promise<DistributionFinding[]>;
}

/**
 * The texts of shell files, which are joined in this order and run by `sh -c` in a privileged pod, with the node's
 * root at /host. Start with common/common.sh. `$DISTRIBUTION`, `$KUBERNETES_VERSION` and `$NODE_ROLE` are set.
 * Exit code 65 fails the node at once; any other failure is retried, so a script must be safe to repeat.
 */
export type Script = string[];

/**
 * How a node goes back by itself. `$FLEETROLL_RUN` names the run, and `$FROM_VERSION` is what its kubelet reported.
 * With an `ImageInstaller` they run in its image.
 */
interface RevertScripts {
  /**
   * The `prepare` step, before the drain. It saves what the upgrade replaces, and arms a timer that puts it back after
   * `$REVERT_AFTER` seconds of failing. With 0 it only saves. With `$REVERT_SNAPSHOT` true it also takes a snapshot,
   * which the timer restores. It exits with 69 where it cannot arm.
   */
  arm: Script;
  /**
   * Exits with 66 if the node has reverted in this run, after printing the service's last lines. It runs before the
   * upgrade, so that a Job's next pod does not install the release again, and by itself to fetch those lines.
   */
  guard: Script;
}

/** How `fleetroll rollback` returns a node to the version in `$SYSTEM_UPGRADE_PLAN_LATEST_VERSION`. */
interface RollbackScripts {
  /**
   * Before the drain: has that version ready on the node, and changes nothing that runs. With an `ImageInstaller` it
   * runs in that version's image, unless the node is known to have saved it.
   */
  prepare: Script;
  kubelet: Script;
  /** For a `ScriptInstaller`: returns one server's control plane to an earlier patch, before its kubelet. */
  apply?: Script;
}

/** The commands may use `$SNAPSHOT`. */
export interface RestoreStep {
  text: string;
  commands: string[];
}

/** One image, tagged with the version, upgrades all of a node. Its entrypoint is `/bin/upgrade.sh upgrade`. */
export interface ImageInstaller {
  kind: "image";
  /** Without a tag. A user's Plan with an image of the same last segment counts as a Kubernetes upgrade too. */
  image: string;
  /** Read-only scripts that run in the image before a node is changed, to refuse what its Node does not show. */
  inspections?: {
    /** Runs when the kubelet enters the minor that drops cgroup v1. Only `$DISTRIBUTION` is set. */
    cgroups?: Script;
    /** Refuses a node on which a package manager would undo the upgrade. Only `$DISTRIBUTION` is set. */
    package?: Script;
  };
  /** The image refuses a build from an earlier month than the node's. This needs `releases`. */
  refusesOlderBuilds?: { releasesUrl: string };
}

/** Scripts upgrade the control plane first, on one server after another, and then the kubelets. */
interface ScriptInstaller {
  kind: "scripts";
  /** `apply` runs on one server, and `control-plane` on the others. Only `kubelet` runs on a drained node. */
  scripts: Record<"download" | "apply" | "control-plane" | "kubelet", Script>;
  variables(kubernetes: UpgradeSpec["kubernetes"]): Record<string, string>;
}

export interface ReleaseTable {
  source: string;
  /** Later releases may be missing. */
  completeUntil: string;
  /** Sorted by version. The day of publication stands in for that of the build. */
  rows: [version: string, published: string, etcd: string][];
}

export interface ClusterConfig {
  /** The version that `apply` last installed. Empty if it cannot be read. */
  version: string;
  externalEtcd: boolean;
  /** An image tag that keeps etcd from being upgraded. */
  pinnedEtcd?: string;
}

export type NodeSettings = Pick<
  NodeView,
  "externalDatastore" | "kubeletFlags" | "etcdFlags" | "componentFlags" | "ingressControllers"
>;

interface Reader {
  read<K extends ReadKind>(read: Read<K> & { kind: K }): Promise<Answer<K>>;
}

export interface DistributionPreflight {
  reader: Reader;
  spec: UpgradeSpec;
  /** The steps of this distribution's built-in Plans that have yet to start. */
  steps: { node: NodeView; part: Part }[];
  /** The servers, of any distribution, whose kubelet is about to enter or pass through that minor. */
  serversEntering(minor: number): NodeView[];
}

export interface DistributionFinding extends Condition {
  effect: "warns" | "blocks";
  node?: string;
  /** The credential does not allow the check. All such findings are joined into one warning. */
  unchecked?: boolean;
}
