// The checker's only way to the product. A declaration file can pass on types, and never a value.

export type { HistoryEntry, SandboxCluster } from "../../../sandbox/cluster.ts";
export type { Replicas } from "../../../sandbox/views.ts";
export type { Action, Outcome } from "../../../shared/model/actions.ts";
export type { Api } from "../../../shared/model/api/operations.ts";
export type { ClusterStatus, Explained, NodeStatus, Status } from "../../../shared/model/api/views.ts";
export type { Calendar, Freeze, Window } from "../../../shared/model/calendar.ts";
export type { ClusterSpec } from "../../../shared/model/cluster.ts";
export type { JobManifest } from "../../../shared/model/job-manifest.ts";
export type { Labels } from "../../../shared/model/labels.ts";
export type { NodeView } from "../../../shared/model/observations.ts";
export type { Plan, PlanWindow } from "../../../shared/model/plan.ts";
export type { Reason } from "../../../shared/model/reasons.ts";
export type { Event } from "../../../shared/model/records/event.ts";
export type { Resource } from "../../../shared/model/resource.ts";
export type { Selector } from "../../../shared/model/selector.ts";
export type { Stage, UpgradeSpec } from "../../../shared/model/upgrade.ts";
export type { Clock } from "../../../shared/time/clock.ts";
