import type { V1Container, V1Pod } from "@kubernetes/client-node";

/** What a Job's container would do to its node, if it were run and succeeded. */
export interface Effects {
  /** The version given to `kubeadm upgrade apply`. */
  upgradeApply?: string;
  upgradeNode?: boolean;
  /** The version that the kubelet then reports. */
  kubelet?: string;
  /** The path of the snapshot that it takes. */
  snapshot?: string;
}

export function variableOf(container: V1Container | undefined, name: string): string | undefined {
  return container?.env?.find((variable) => variable.name === name)?.value;
}

const ONLY_ON_WORKERS = /^if \[ "\$NODE_ROLE" = worker \]; then$[\s\S]*?^fi$/gm;
const COMMENT_OR_QUOTED = /(?<=^|\s)#.*|'.*?'|".*?"/gm;

/** A script without the parts that name commands which it does not run there. */
function commandsOf(container: V1Container): string {
  const script = container.command?.at(-1) ?? "";
  const server = variableOf(container, "NODE_ROLE") === "server";
  return (server ? script.replace(ONLY_ON_WORKERS, "") : script).replace(COMMENT_OR_QUOTED, "");
}

/** A recipe's script is judged by its text. Any other `upgrade` container installs its Plan's version of Kubernetes. */
export function effectsOf({ spec }: V1Pod): Effects {
  const container = spec?.containers[0];
  const version = variableOf(container, "KUBERNETES_VERSION");
  if (container?.name === "prepare") return {};
  if (container && version !== undefined) {
    const commands = commandsOf(container);
    return {
      ...(/\bupgrade apply\b/.test(commands) && { upgradeApply: version }),
      ...(/\bupgrade node\b/.test(commands) && { upgradeNode: true }),
      ...(/\bsystemctl restart kubelet\b/.test(commands) && { kubelet: version }),
      ...(/\/dev\/termination-log/.test(commands) && {
        snapshot: `/var/backups/${spec?.nodeName}-before-${version}.db`,
      }),
    };
  }
  const planned = variableOf(container, "SYSTEM_UPGRADE_PLAN_LATEST_VERSION");
  const installs = container?.name === "upgrade" && planned?.match(/^v1\.\d+\.\d+/);
  return installs ? { kubelet: planned?.replace(/-(k3s|rke2r)/, "+$1") } : {};
}
