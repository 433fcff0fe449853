import type { ComponentView } from "../../model/observations.ts";

// The flags that kubeadm writes by itself. From cmd/kubeadm/app/phases in Kubernetes: controlplane/manifests.go and
// etcd/local.go.

/** The minors for which these flags are known. */
export const STOCK_MINORS = { first: 18, last: 37 };

export interface ExtraArg {
  name: string;
  value: string;
  /** With `append` or `prepend`, the value is joined to kubeadm's own. */
  mergeMethod?: string;
}

export interface Extras {
  extraArgs: ExtraArg[];
  extraEnvs: { name: string }[];
  extraVolumes: { mountPath: string }[];
}

/** kubeadm stores its defaults too, so what is absent here is not known, and is not compared. */
export interface ClusterConfiguration {
  certificatesDir?: string;
  clusterName?: string;
  networking?: { dnsDomain?: string; podSubnet?: string; serviceSubnet?: string };
  apiServer: Extras;
  controllerManager: Extras;
  scheduler: Extras;
  etcd: {
    local: Extras & { dataDir?: string };
    external?: { endpoints: string[]; caFile: string; certFile: string; keyFile: string };
  };
}

/** What differs from one server to the next. */
export interface Server {
  minor: number;
  /** As in a URL, so an IPv6 address has brackets. */
  host?: string;
  port?: string;
}

/** For each flag, the values that kubeadm may give it. `undefined` among them stands for any. */
export type StockFlags = Record<string, (string | undefined)[]>;

const ANY = [undefined];
const TRUE = ["true"];
const LOOPBACKS = ["127.0.0.1", "[::1]"];
/** Up to 1.23, kubeadm's own gate was handed on. */
const DUAL_STACK = ["IPv6DualStack=true", "IPv6DualStack=false"];

export function withExtraArg(own: string | undefined, { value, mergeMethod }: ExtraArg): string | undefined {
  if (!mergeMethod) return value;
  return own && (mergeMethod === "prepend" ? value + own : own + value);
}

function pki({ certificatesDir }: ClusterConfiguration, file: string): (string | undefined)[] {
  return [certificatesDir && `${certificatesDir}/${file}`.replaceAll(/\/+/g, "/")];
}

function etcdClient(config: ClusterConfiguration): StockFlags {
  const { external, local } = config.etcd;
  if (external) {
    const { endpoints, caFile, certFile, keyFile } = external;
    const servers = [endpoints.join(",")];
    return { "etcd-servers": servers, "etcd-cafile": [caFile], "etcd-certfile": [certFile], "etcd-keyfile": [keyFile] };
  }
  const own = LOOPBACKS.map((host) => `https://${host}:2379`);
  const advertised = local.extraArgs.findLast(({ name }) => name === "advertise-client-urls");
  return {
    "etcd-servers": [...own, ...(advertised ? own.map((url) => withExtraArg(url, advertised)) : [])],
    "etcd-cafile": pki(config, "etcd/ca.crt"),
    "etcd-certfile": pki(config, "apiserver-etcd-client.crt"),
    "etcd-keyfile": pki(config, "apiserver-etcd-client.key"),
  };
}

function apiServer(config: ClusterConfiguration, { host, port }: Server): StockFlags {
  const { dnsDomain, serviceSubnet } = config.networking ?? {};
  return {
    ...etcdClient(config),
    "advertise-address": [host?.replaceAll(/[[\]]/g, "")],
    "allow-privileged": TRUE,
    "authorization-mode": ["Node,RBAC"],
    "client-ca-file": pki(config, "ca.crt"),
    "enable-admission-plugins": ["NodeRestriction"],
    "enable-bootstrap-token-auth": TRUE,
    "feature-gates": DUAL_STACK,
    "insecure-port": ["0"],
    "kubelet-client-certificate": pki(config, "apiserver-kubelet-client.crt"),
    "kubelet-client-key": pki(config, "apiserver-kubelet-client.key"),
    "kubelet-preferred-address-types": ["InternalIP,ExternalIP,Hostname"],
    "proxy-client-cert-file": pki(config, "front-proxy-client.crt"),
    "proxy-client-key-file": pki(config, "front-proxy-client.key"),
    "requestheader-allowed-names": ["front-proxy-client"],
    "requestheader-client-ca-file": pki(config, "front-proxy-ca.crt"),
    "requestheader-extra-headers-prefix": ["X-Remote-Extra-"],
    "requestheader-group-headers": ["X-Remote-Group"],
    "requestheader-username-headers": ["X-Remote-User"],
    "secure-port": [port],
    "service-account-issuer": [dnsDomain && `https://kubernetes.default.svc.${dnsDomain}`],
    "service-account-key-file": pki(config, "sa.pub"),
    "service-account-signing-key-file": pki(config, "sa.key"),
    "service-cluster-ip-range": [serviceSubnet],
    "tls-cert-file": pki(config, "apiserver.crt"),
    "tls-private-key-file": pki(config, "apiserver.key"),
  };
}

/** What the scheduler and the controller manager have in common. */
function leaderElected(kubeconfig: string): StockFlags {
  return {
    "authentication-kubeconfig": [kubeconfig],
    "authorization-kubeconfig": [kubeconfig],
    "bind-address": ["127.0.0.1"],
    "feature-gates": DUAL_STACK,
    kubeconfig: [kubeconfig],
    "leader-elect": TRUE,
    port: ["0"],
  };
}

function podNetwork({ networking }: ClusterConfiguration, { minor }: Server): StockFlags {
  if (networking && !networking.podSubnet) return {};
  return {
    "allocate-node-cidrs": TRUE,
    "cluster-cidr": [networking?.podSubnet],
    ...(minor < 20 && { "node-cidr-mask-size": ANY, "node-cidr-mask-size-ipv4": ANY, "node-cidr-mask-size-ipv6": ANY }),
  };
}

function controllerManager(config: ClusterConfiguration, server: Server): StockFlags {
  return {
    ...leaderElected("/etc/kubernetes/controller-manager.conf"),
    ...podNetwork(config, server),
    "client-ca-file": pki(config, "ca.crt"),
    "cluster-name": [config.clusterName],
    // Empty with an external CA.
    "cluster-signing-cert-file": ["", ...pki(config, "ca.crt")],
    "cluster-signing-key-file": ["", ...pki(config, "ca.key")],
    controllers: ["*,bootstrapsigner,tokencleaner"],
    "requestheader-client-ca-file": pki(config, "front-proxy-ca.crt"),
    "root-ca-file": pki(config, "ca.crt"),
    "service-account-private-key-file": pki(config, "sa.key"),
    "service-cluster-ip-range": [config.networking?.serviceSubnet],
    "use-service-account-credentials": TRUE,
  };
}

/** Its manifest may be older than the others, so the flags of every minor count. */
function etcd(config: ClusterConfiguration, { host }: Server): StockFlags {
  const [client, peer] = [2379, 2380].map((port) => host && `https://${host}:${port}`);
  return {
    "advertise-client-urls": [client],
    "cert-file": pki(config, "etcd/server.crt"),
    "client-cert-auth": TRUE,
    "data-dir": [config.etcd.local.dataDir],
    "experimental-initial-corrupt-check": TRUE,
    "experimental-watch-progress-notify-interval": ["5s"],
    "feature-gates": ["InitialCorruptCheck=true"],
    "initial-advertise-peer-urls": [peer],
    "initial-cluster": ANY,
    "initial-cluster-state": ANY,
    // Not kubeadm's, but like the two above it is read only when a member first starts.
    "initial-cluster-token": ANY,
    "key-file": pki(config, "etcd/server.key"),
    "listen-client-urls": LOOPBACKS.map((loopback) => client && `https://${loopback}:2379,${client}`),
    "listen-metrics-urls": LOOPBACKS.map((loopback) => `http://${loopback}:2381`),
    "listen-peer-urls": [peer],
    name: ANY,
    "peer-cert-file": pki(config, "etcd/peer.crt"),
    "peer-client-cert-auth": TRUE,
    "peer-key-file": pki(config, "etcd/peer.key"),
    "peer-trusted-ca-file": pki(config, "etcd/ca.crt"),
    "snapshot-count": ["10000"],
    "trusted-ca-file": pki(config, "etcd/ca.crt"),
    "watch-progress-notify-interval": ["5s"],
  };
}

export const STOCK_FLAGS: Record<ComponentView["name"], (config: ClusterConfiguration, server: Server) => StockFlags> =
  {
    etcd,
    "kube-apiserver": apiServer,
    "kube-controller-manager": controllerManager,
    "kube-scheduler": () => leaderElected("/etc/kubernetes/scheduler.conf"),
  };

/** The names of the volumes that kubeadm mounts by itself, from controlplane/volumes.go and etcd/local.go. */
export const STOCK_VOLUMES =
  /^(k8s-certs|kubeconfig|flexvolume-dir|ca-certs|etc-pki(-ca-trust|-tls-certs)?|(etc|usr-share|usr-local-share)-ca-certificates|etcd-data|etcd-certs(-\d+)?)$/;
