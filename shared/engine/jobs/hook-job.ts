import type { V1Toleration } from "@kubernetes/client-node";
import type { HookSettings, HookVariables } from "../../model/hook.ts";
import type { ContainerSpec, JobManifest } from "../../model/job-manifest.ts";
import { CONTROLLER_LABEL, CONTROLLER_NAME, HOOK_LABEL, NODE_LABEL, SERVER_LABELS } from "../../model/labels.ts";
import { DEFAULT_NAMESPACE } from "../../model/metadata.ts";
import { DAY, SECOND } from "../../time/clock.ts";

// The Job of a hook. It meets the Pod Security level `restricted`.
//
// Every agent, back to the first release, can create and read it. That is why its container is named after a step, and
// why it has a node label.

/** The value of that label. No node can have this name. */
export const NO_NODE = "no_node";
/** fleetroll binds no role to it. Plans' accounts are often cluster-admin, and `default` may be one of them. */
export const HOOK_ACCOUNT = "fleetroll-hook";

const DEFAULT_USER = 65532;
/** Its result must outlast a pause, or fleetroll being down. */
const KEPT_MS = 7 * DAY;
/** A small cluster may have only servers. */
const TOLERATIONS = [...SERVER_LABELS, "CriticalAddonsOnly"].map((key): V1Toleration => ({ key, operator: "Exists" }));

type JobSettings = HookSettings["job"];

interface HookJobInput {
  name: string;
  id: string;
  variables: HookVariables;
  timeoutMs: number;
  retries: number;
  /** Only for a dry run. */
  account?: string;
}

export function namespaceOfHook({ namespace = DEFAULT_NAMESPACE }: JobSettings): string {
  return namespace;
}

export function secretsOfHook({ env = [] }: JobSettings): string[] {
  return [...new Set(env.flatMap(({ valueFrom }) => valueFrom?.secretKeyRef.name ?? []))];
}

export function hookJobName({ name, id }: Pick<HookJobInput, "name" | "id">): string {
  return `hook-${name.replaceAll(".", "-").slice(0, 30)}-${id.slice(0, 16)}`;
}

export function buildHookJob(settings: JobSettings, input: HookJobInput): JobManifest {
  const { image, command, args, env = [], imagePullSecrets, runAsUser = DEFAULT_USER } = settings;
  const labels = { [CONTROLLER_LABEL]: CONTROLLER_NAME, [NODE_LABEL]: NO_NODE, [HOOK_LABEL]: input.name };
  // They come first, so that the kubelet fills them into the other variables too.
  const given = Object.entries({ ...input.variables, HOOK_ID: input.id }).map(([name, value]) => ({ name, value }));
  const container: ContainerSpec = {
    ...{ name: "prepare", image, command, args, env: [...given, ...env] },
    terminationMessagePolicy: "FallbackToLogsOnError",
    securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ["ALL"] } },
  };
  return {
    apiVersion: "batch/v1",
    kind: "Job",
    metadata: { name: hookJobName(input), namespace: namespaceOfHook(settings), labels, annotations: {} },
    spec: {
      backoffLimit: input.retries,
      activeDeadlineSeconds: Math.ceil(input.timeoutMs / SECOND),
      ttlSecondsAfterFinished: KEPT_MS / SECOND,
      podReplacementPolicy: "Failed",
      template: {
        metadata: { labels, annotations: {} },
        spec: {
          restartPolicy: "Never",
          serviceAccountName: input.account ?? HOOK_ACCOUNT,
          automountServiceAccountToken: settings.automountServiceAccountToken ?? false,
          securityContext: { runAsNonRoot: true, runAsUser, seccompProfile: { type: "RuntimeDefault" } },
          affinity: {
            nodeAffinity: {
              requiredDuringSchedulingIgnoredDuringExecution: {
                nodeSelectorTerms: [
                  { matchExpressions: [{ key: "kubernetes.io/os", operator: "NotIn", values: ["windows"] }] },
                ],
              },
            },
          },
          tolerations: TOLERATIONS,
          imagePullSecrets,
          containers: [container],
        },
      },
    },
  };
}
