import type { Reason } from "../../shared/model/reasons.ts";

/** The page lists the reasons in the order of `REASONS`. Each of these starts a section. */
export const REASON_GROUPS: Partial<Record<Reason, string>> = {
  Resolving: "In progress, or queued",
  ApprovalNeeded: "Waiting for a person or the calendar",
  ChannelUnavailable: "The target and the selectors",
  Unreachable: "Access to a cluster",
  NodePressure: "Found by the preflight",
  NodeNotReady: "Before a node starts",
  DisruptionBudget: "Drains",
  ImagePull: "Jobs and their results",
  WorkloadUnhealthy: "Health",
  HookFailed: "Hooks",
  UnsupportedDistribution: "Skipped, or not verified",
  Aborted: "Ended by a user or by the rollout",
};

/** Markdown, with links that are relative to docs/reference. */
export const REASON_HELP: Record<Reason, { meaning: string; remedy: string }> = {
  Resolving: {
    meaning: "What was applied is being turned into a target.",
    remedy: "Wait. If it lasts, no process is working on the home: start `run` or `serve`.",
  },
  Planning: {
    meaning: "Clusters are being sorted into stages, or a cluster's nodes are being read.",
    remedy: "Wait. If it lasts, do as for `Resolving`.",
  },
  Queued: { meaning: "The node's turn has not come.", remedy: "Wait, or raise the Plan's `concurrency`." },
  WaitingForSlot: {
    meaning: "The stage has as many clusters in progress as it allows.",
    remedy: "Wait, or raise the stage's `concurrency`.",
  },
  WaitingForStage: {
    meaning: "An earlier stage has not passed, or is being [checked again](rollouts.md#evidence).",
    remedy: "See that stage's reason.",
  },
  InProgress: {
    meaning: "A node is starting or being taken over, or a result is being recorded.",
    remedy: "Wait a moment.",
  },
  HookRunning: {
    meaning: "A [hook](hooks.md) runs before the cluster's first node, or after its last.",
    remedy: "Wait. It fails after its `timeout`.",
  },
  JobRunning: { meaning: "A step's Job is running.", remedy: "Wait. `kubectl logs` on the Job shows how far it is." },
  Draining: {
    meaning:
      "The node is being cordoned, or its pods or their volumes are leaving. It is Blocked if all remaining pods are 30 s past their grace period.",
    remedy: "For a stuck pod, look at its finalizers, or set `drain.skipWaitForDeleteTimeout`.",
  },
  Verifying: {
    meaning:
      "The Job has ended. The node has yet to show the result, `postCompleteDelay` has yet to pass, or its workloads are starting.",
    remedy: "Wait. It fails after `strategy.verifyTimeout`, or `strategy.health.timeout`.",
  },
  Releasing: {
    meaning: "A node will not finish, and its Job and marks are being removed.",
    remedy: "Wait. The message says why the node was stopped.",
  },
  Soaking: {
    meaning: "The stage's clusters are done, and its `soak` has yet to pass.",
    remedy: "Wait, or shorten `soak`.",
  },
  ApprovalNeeded: {
    meaning: "The stage has no approval, or its Plans have changed since.",
    remedy: "Run `fleetroll approve UPGRADE STAGE`.",
  },
  Paused: {
    meaning: "The Upgrade, the Cluster or everything is paused.",
    remedy: "Run `fleetroll resume UPGRADE`, `fleetroll resume --all`, or apply the Cluster with `paused: false`.",
  },
  OutsideWindow: {
    meaning: "A window of the Plan, the Upgrade or the Cluster is closed.",
    remedy: "Wait for the time in the message, change the window, or give the Upgrade an `override`.",
  },
  Frozen: {
    meaning: "A freeze of the Upgrade or the Cluster is on, or for a `run` one of an applied Upgrade.",
    remedy: "Wait for its end, name it in the Upgrade's `override`, or `run --ignore Frozen`.",
  },
  WindowNeverOpens: {
    meaning: "A window has no days, or the windows are never open together.",
    remedy: "Give it days, or make them overlap.",
  },
  NotScheduled: {
    meaning: "There is a target, and the `schedule` has not ticked.",
    remedy: "Wait for the tick, or change the `schedule`.",
  },
  ReleaseTooNew: {
    meaning: "The channel has not held this version for `minReleaseAge`.",
    remedy: "Wait, lower that, or name a `version`.",
  },
  VersionExcluded: {
    meaning: "The target is in `excludeVersions`.",
    remedy: "Choose another version, or take it off the list.",
  },
  ConcurrencyZero: { meaning: "The Plan has `concurrency: 0`.", remedy: "Make it 1 or more." },
  ChannelUnavailable: {
    meaning: "The [channel](running-plans.md#channels) gave no usable answer. It is asked again.",
    remedy: "Check its URL from where fleetroll runs, or name a `version`.",
  },
  PlanMissing: {
    meaning: "The Upgrade names a Plan that is not stored.",
    remedy: "Apply that Plan, or take it out of the Upgrade.",
  },
  NoTarget: {
    meaning: "The Upgrade's `kubernetes` names no version or channel for this cluster's distribution.",
    remedy: "Name [one for each distribution](built-in-upgrades.md#versions), or leave the cluster out.",
  },
  TargetChanged: {
    meaning: "The Plans no longer lead to this rollout's target, and the new target cannot start yet.",
    remedy: "Fix the cause in the message, or undo the edit.",
  },
  ChangedSinceBackup: {
    meaning:
      "The pipeline was restored, and a node has had another version or a later round of the Plan since that backup.",
    remedy:
      "Apply your current files, or `skip` or `retry` the cluster: see [a stale backup](../guides/back-up-and-restore.md#if-the-backup-is-stale).",
  },
  NoClustersSelected: {
    meaning: "The Upgrade's selector matches no cluster. A `run` on named clusters fails; otherwise it waits.",
    remedy: "Fix `clusters`, or label a cluster.",
  },
  NoNodesSelected: {
    meaning: "No Plan selects any node of the cluster. The rollout fails if that is so in every cluster.",
    remedy: "Fix the `nodeSelector`. The message shows the labels that nodes do have.",
  },
  NoStage: {
    meaning: "The Upgrade selects the cluster, and none of its stages does.",
    remedy: "Label the cluster, or add a last stage with no selector.",
  },
  NotImported: {
    meaning: "A Cluster document was applied, and the cluster has no credential yet. It holds back no stage.",
    remedy: "Run `fleetroll import NAME --kubeconfig FILE`, or delete the Cluster.",
  },
  Held: {
    meaning: "`fleetroll hold` keeps the cluster on its version. It holds back no stage, and catches up afterwards.",
    remedy: "Wait for the time in the message, or run `fleetroll unhold CLUSTER`.",
  },
  Unreachable: {
    meaning:
      "The cluster gives no usable answer, because of the network, DNS, a proxy, its certificate or an overloaded server.",
    remedy: "Fix what the message names. This is normal while a cluster's only server restarts.",
  },
  Unauthorized: {
    meaning: "The server refused the credentials, or a plugin, token file or OIDC issuer gave none.",
    remedy: "Renew the [login](cluster-access.md#logins), and import or run again with that kubeconfig.",
  },
  Forbidden: {
    meaning:
      "A [permission](cluster-access.md#permissions) is missing. An API server that is starting also says so, for some seconds.",
    remedy: "Grant the verb and resource in the message.",
  },
  RequestRefused: {
    meaning: "The API server refused a change for another cause, such as an admission policy. It is sent again.",
    remedy: "Fix what the message quotes.",
  },
  ClusterChanged: {
    meaning: "The address now answers as a different cluster, or as one that is imported under another name.",
    remedy: "Fix the address. If the cluster was rebuilt, use `fleetroll delete cluster NAME`, and run again.",
  },
  ClusterBusy: {
    meaning:
      "Another Upgrade of this pipeline has nodes in progress there, or is waiting for a node that has been down since its upgrade.",
    remedy: "Wait. If that Upgrade was interrupted, run it again or abort it.",
  },
  HeldByOther: {
    meaning: "A fleetroll with another home holds the cluster's Lease.",
    remedy: "Wait until it finishes, or stop it and wait 30 s (2 minutes on AWS, or through an agent).",
  },
  RivalController: {
    meaning:
      "system-upgrade-controller runs there with a Plan of the same name, or one that also upgrades Kubernetes. Or [another tool](drains.md#other-tools) is working on a node.",
    remedy:
      "[Delete that Plan](../guides/move-from-system-upgrade-controller.md) from the cluster, or wait for that tool. For a Plan of Rancher's, [turn off its version management](built-in-upgrades.md#rancher).",
  },
  TooManyNodes: {
    meaning: "The cluster is past the [limit](files.md#limits), and fails untouched.",
    remedy: "Skip the cluster.",
  },
  NodePressure: {
    meaning: "A node that is to change has `DiskPressure`.",
    remedy: "Free some disk space, or skip the node.",
  },
  ApiServerNotReady: {
    meaning: "The API server fails one of its own `/readyz` checks.",
    remedy: "Look in its log for the check that the message quotes.",
  },
  EtcdNotReady: {
    meaning: "The API server's check of its datastore fails.",
    remedy: "Bring every etcd member back to health.",
  },
  RemovedApiInUse: {
    meaning: "Something has called an API that the target no longer serves.",
    remedy: "Move the caller to the newer API, then name this code in `ignore`.",
  },
  EtcdTooOld: {
    meaning: "The target brings etcd 3.6 or 3.7, and a member would come to it from before 3.5.26 or 3.6.11.",
    remedy: "Go to the release that the message names first.",
  },
  BuildTooOld: {
    meaning: "`k3s-upgrade` would refuse a target or a stop that was built in an earlier month than the node's k3s.",
    remedy: "Name the later release that the message gives.",
  },
  RemovedFlag: {
    meaning: "A node has a flag or a setting that the target rejects.",
    remedy: "Take the flag out of that node's configuration.",
  },
  RuntimeTooOld: {
    meaning: "A node runs containerd 1.x, which the target no longer supports.",
    remedy: "Install containerd 2 on it.",
  },
  CgroupV1: {
    meaning: "A node uses cgroup v1, on which the target's kubelet does not start.",
    remedy: "Boot it with cgroup v2.",
  },
  ManifestEdited: {
    meaning: "kubeadm would drop or reset [a flag or volume](kubeadm.md#edits-by-hand) of a static pod.",
    remedy: "Put it in `kubeadm-config` or in a patch, or name this code in `ignore`.",
  },
  CoreDnsEdited: {
    meaning: "kubeadm would undo what kubectl has changed in the CoreDNS Deployment.",
    remedy: "Put it in a patch, or name this code in `ignore`.",
  },
  WebhookAtRisk: {
    meaning:
      "A drain would take the last pod of a [fail-closed webhook](drains.md#admission-webhooks), which has nowhere else to run.",
    remedy: "Run a replica on another node, or set `failurePolicy: Ignore`.",
  },
  WrongDistribution: {
    meaning: "A `k3s-upgrade` or `rke2-upgrade` Plan selects a node of another distribution.",
    remedy: "Narrow the Plan's `nodeSelector` or the Upgrade's `clusters`, or skip the node.",
  },
  NodeNotReady: {
    meaning:
      "A node is down. A worker waits while the others go on, and a server blocks all servers. A node that went down after its upgrade blocks its cluster, also during a soak. A node that does not come back from its Job fails.",
    remedy: "Bring the node back, or delete it from the cluster. A worker can also be skipped.",
  },
  WaitingForServers: {
    meaning: "A worker would get a newer minor than an API server has.",
    remedy: "Upgrade the servers first.",
  },
  WaitingForPlan: {
    meaning: "An earlier Plan has not finished on this node.",
    remedy: "See the node's reason under that Plan.",
  },
  WaitingForJob: {
    meaning:
      "An earlier Job or its pod is still running on the node. Or a request to create a Job got no answer, and fleetroll waits up to 29 s in case it still arrives.",
    remedy: "Wait, or find out why that Job does not end.",
  },
  VersionSkew: {
    meaning:
      "The target would skip a minor or leave a kubelet over three minors behind, or a node's version cannot be read.",
    remedy: "Go one minor at a time, oldest nodes first. The message names the stops.",
  },
  NoSnapshot: {
    meaning: "Every server that holds the datastore is skipped, or the one chosen is excluded from the snapshot.",
    remedy: "Undo that, or back it up yourself and set `kubernetes.snapshot: false`.",
  },
  RollbackRefused: {
    meaning:
      "A server has changed its minor, or etcd's, or a worker would fall too far behind. Or the Upgrade has `plans` or `os`, which fleetroll cannot undo.",
    remedy: "Follow the runbook that `fleetroll explain` prints. A worker can still go back if you name it.",
  },
  ImagePinned: {
    meaning: "The k3s or RKE2 image has the tag of another version than the target. The cluster fails untouched.",
    remedy: "Remove the tag.",
  },
  SecretMissing: {
    meaning:
      "A Secret that the Plan needs is neither in the files nor in the cluster, or a URL's login cannot be decrypted.",
    remedy: "Add it to either, or apply the Plan again.",
  },
  SecretConflict: {
    meaning: "The cluster has a different Secret of that name, which fleetroll did not make.",
    remedy: "Delete it there, make the two the same, or rename yours.",
  },
  NamespaceMissing: {
    meaning: "The Plan's namespace is missing, and creating it was refused.",
    remedy: "Create it, or grant that permission.",
  },
  ServiceAccountMissing: {
    meaning: "The Plan's service account is missing, and creating it was refused.",
    remedy: "Create it, or grant that permission.",
  },
  PodRejected: {
    meaning:
      "The API server refuses the Job or its pod. With a full quota the node waits, and under a policy it fails. With a webhook that is down it waits too, but a [cordoned node](drains.md#admission-webhooks) fails after 80 s.",
    remedy:
      "Fix what the message quotes. For Pod Security, label the namespace `pod-security.kubernetes.io/enforce=privileged`.",
  },
  CheckFailed: {
    meaning: "A [check](../guides/add-checks.md) fails, or cannot be evaluated.",
    remedy: "Fix what it found, or the check.",
  },
  DisruptionBudget: {
    meaning:
      "A PodDisruptionBudget forbids an eviction. The eviction is tried again until `drain.timeout`, or [for 30 minutes at a time](drains.md#disruption-budgets).",
    remedy: "Add a healthy replica, or loosen the budget.",
  },
  DrainTimeout: {
    meaning: "Pods were left after `drain.timeout`, and the node has failed.",
    remedy: "Make room for the pods in the message, or raise the timeout.",
  },
  UnmanagedPod: {
    meaning: "A pod has no controller to start it elsewhere, and the node has failed.",
    remedy: "Move the pod, or set `drain.force: true`.",
  },
  LocalData: {
    meaning: "A pod has an `emptyDir` that the Plan protects, and the node has failed.",
    remedy: "Move the pod, or set `drain.deleteEmptydirData: true`.",
  },
  DaemonSetPod: {
    meaning: "A pod belongs to a DaemonSet, the Plan has `drain.ignoreDaemonSets: false`, and the node has failed.",
    remedy: "Remove that setting.",
  },
  ImagePull: {
    meaning: "The node cannot pull the image. It waits until the Job's deadline, and then fails.",
    remedy: "Check the image's name and tag, `imagePullSecrets`, and the node's access to the registry.",
  },
  Unschedulable: {
    meaning: "The scheduler will not put the pod on its node. The node waits until the Job's deadline, and then fails.",
    remedy: "Fix what the message quotes, such as a node that is full of pods.",
  },
  PodNotStarting: {
    meaning:
      "The pod cannot start for another cause, or the Job has no pod. The node waits until the Job's deadline, and then fails.",
    remedy: "Fix what the message quotes, such as a mount. With no pod, check the controller manager.",
  },
  JobFailed: {
    meaning: "The Job used up `strategy.retries` or its deadline.",
    remedy:
      "Read the log lines in `fleetroll explain CLUSTER/NODE`. Fix the node or the Plan, or raise `jobActiveDeadlineSecs` or `kubernetes.jobTimeout`.",
  },
  JobLost: {
    meaning: "The Job was deleted before it ended. Another is made, within `strategy.retries`.",
    remedy: "Find out what deletes it.",
  },
  VersionMismatch: {
    meaning:
      "The Job succeeded, but the node reports a newer version than the target. Or the node or one of its static pods still has an older one after `strategy.verifyTimeout`.",
    remedy: "Look at the node's k3s, RKE2 or kubelet service, and at what the image installs.",
  },
  Reverted: {
    meaning: "The new version kept failing, and the node has gone back to its old one by itself. It is uncordoned.",
    remedy: "Read the service's last lines in `fleetroll explain`. Name a fixed version, or retry.",
  },
  LostDuringUpgrade: {
    meaning:
      "The cluster stopped answering mid-upgrade, for longer than the Job's deadline plus `strategy.verifyTimeout`, and with an agent for two hours at least. The node may still be cordoned.",
    remedy: "Bring the cluster back, and then retry.",
  },
  NodeLost: {
    meaning:
      "A node [vanished](health.md#deleted-nodes) during its upgrade, or a server soon after. No other node starts.",
    remedy: "Find out what became of the machine, and then skip the node.",
  },
  WorkloadUnhealthy: {
    meaning: "What was [healthy before a node](health.md) has not come back. It fails after `strategy.health.timeout`.",
    remedy:
      "Fix the pod that the message names, and retry. Or skip the node, or name the pods in `strategy.health.ignore`.",
  },
  NodeFlapping: {
    meaning:
      "An upgraded node has gone NotReady again, and has not been Ready for `strategy.health.stableFor` since. Or a node's drain was interrupted five times by another node going down, and it waits 30 minutes.",
    remedy:
      "Wait, and look at the kubelet's service, or skip the node. `fleetroll retry UPGRADE` ends the 30 minutes early.",
  },
  HookFailed: {
    meaning:
      "A [hook](hooks.md) has not passed. The cluster is Blocked while it is tried again. After its `timeout`, a `beforeCluster` hook keeps the cluster Blocked, and an `afterCluster` hook fails it.",
    remedy: "Fix what the message names, and retry the cluster. Or skip it.",
  },
  UnsupportedDistribution: {
    meaning:
      "No [recipe](built-in-upgrades.md#supported-clusters) fits the cluster or node. The rollout fails if that is so in every cluster.",
    remedy: "Use the tool that the message names, or write a Plan.",
  },
  AlreadyNewer: {
    meaning: "The node runs a newer version than the target. A rollout of a named version fails if every node does.",
    remedy: "Name a newer version. An upgrade never downgrades: `fleetroll rollback` undoes one.",
  },
  LabelledAsDone: {
    meaning:
      "The node has the Plan's label and hash, yet reports an older version. A cluster with only such nodes fails.",
    remedy: "Remove its label `plan.upgrade.cattle.io/<plan>`, and run again.",
  },
  NodeExcluded: {
    meaning:
      "The node has the Plan's label set to `disabled`, or lacks `kubernetes.io/hostname`. A rollout with only such nodes fails.",
    remedy: "Remove the one label, or add the other.",
  },
  NodeGone: {
    meaning: "The node was deleted from the cluster. A rollout fails if all of its nodes go before one is upgraded.",
    remedy: "Nothing needs to be done.",
  },
  SkippedByUser: {
    meaning: "Somebody skipped the node or cluster.",
    remedy: "To undo that, run `fleetroll retry UPGRADE CLUSTER[/NODE]`.",
  },
  NotSelected: {
    meaning: "No Upgrade selects the cluster, the last `run` did not name it, or no Plan selects the node.",
    remedy: "Check its name and labels against the selector in the message.",
  },
  NothingToRollBack: {
    meaning: "No node of the cluster has a mark of the release that is being rolled back.",
    remedy: "None. It is left as it is.",
  },
  NothingVerified: {
    meaning:
      "A stage has [no healthy cluster at the target](rollouts.md#evidence), so the next stage waits. For a stage that may pass without one, this is only a warning.",
    remedy: "Fix its selector or its clusters, or run `fleetroll skip UPGRADE --stage NAME`.",
  },
  UnresolvedFailure: {
    meaning:
      "More failed or unhealthy clusters have left a stage than its `maxFailures` allows, so the next stage waits.",
    remedy: "Put them back, or run `fleetroll skip UPGRADE --stage NAME`.",
  },
  Aborted: {
    meaning: "Somebody aborted the rollout, or an earlier one of [this version](rollouts.md#aborts).",
    remedy: "To go on with that version, run `fleetroll retry UPGRADE`.",
  },
  Superseded: {
    meaning: "A newer rollout has taken its place, or `apply` has taken the name of a `run`.",
    remedy: "Follow that one with `fleetroll status UPGRADE`.",
  },
  RolloutFailed: {
    meaning: "The rollout has failed, so this does not start. Or a channel has returned to a target that failed.",
    remedy: "Retry or skip the failed clusters. `fleetroll retry UPGRADE` also allows that target again.",
  },
  UpgradeDeleted: { meaning: "The Upgrade was deleted.", remedy: "To start afresh, apply it again." },
  ClusterDeleted: {
    meaning: "The cluster was deleted from the home.",
    remedy: "To bring it back, run again with its kubeconfig.",
  },
};
