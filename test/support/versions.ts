import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";

interface Wanted {
  /** As messages call it. */
  what: string;
  /** Finds the major and the minor version in what the program says. Another maker's program does not match. */
  says: RegExp;
  /** The oldest and the newest, as major and minor. Without the second, any newer one will do. */
  from: [number, number];
  to?: [number, number];
  args?: string[];
  env?: Record<string, string>;
}

const each = (names: string[], wanted: Wanted) => Object.fromEntries(names.map((name) => [name, wanted]));
const ETCD: Wanted = { what: "etcd", says: /^etcd(?:ctl)? version: (\d+)\.(\d+)/im, from: [3, 4], to: [3, 4] };

/** What the tests are written for. A program that is not here is needed only for what POSIX says of it. */
const WANTED: Record<string, Wanted> = {
  ...each(["kube-apiserver", "kube-controller-manager", "kube-scheduler"], {
    what: "Kubernetes",
    says: /^Kubernetes v(\d+)\.(\d+)/m,
    from: [1, 34],
    to: [1, 34],
  }),
  kubectl: {
    what: "Kubernetes",
    args: ["version", "--client"],
    says: /^Client Version: v(\d+)\.(\d+)/m,
    from: [1, 33],
    to: [1, 35],
  },
  etcd: ETCD,
  etcdctl: { ...ETCD, args: ["version"] },
  moto_server: {
    what: "moto with flask",
    args: ["--help"],
    env: { PYTHONPATH: fileURLToPath(new URL("moto-version", import.meta.url)), PYTHONDONTWRITEBYTECODE: "1" },
    says: /^moto (\d+)\.(\d+)/m,
    from: [5, 1],
    to: [5, 2],
  },
  // Each release finds more.
  shellcheck: { what: "ShellCheck", says: /^version: (\d+)\.(\d+)/m, from: [0, 11], to: [0, 11] },
  kustomize: { what: "Kustomize", args: ["version"], says: /^v(\d+)\.(\d+)/m, from: [5, 0] },
  "prometheus-alertmanager": { what: "Alertmanager", says: /^alertmanager, version (\d+)\.(\d+)/m, from: [0, 25] },
  amtool: { what: "Alertmanager", says: /^amtool, version (\d+)\.(\d+)/m, from: [0, 25] },
  ...each(["prometheus", "promtool"], { what: "Prometheus", says: /^prom\w+, version (\d+)\.(\d+)/m, from: [2, 42] }),
  busybox: { what: "BusyBox", args: ["--help"], says: /^BusyBox v(\d+)\.(\d+)/m, from: [1, 35] },
  ...each(["unshare", "nsenter", "flock", "script"], {
    what: "util-linux",
    says: / from util-linux (\d+)\.(\d+)/,
    from: [2, 32],
  }),
  ...each(["env", "readlink"], { what: "GNU coreutils", says: /\(GNU coreutils\) (\d+)\.(\d+)/, from: [8, 0] }),
  curl: { what: "curl", says: /^curl (\d+)\.(\d+)/m, from: [7, 68] },
  wget: { what: "GNU Wget", says: /^GNU Wget (\d+)\.(\d+)/m, from: [1, 20] },
  openssl: { what: "OpenSSL", args: ["version"], says: /^OpenSSL (\d+)\.(\d+)/m, from: [3, 0] },
  sqlite3: { what: "SQLite", says: /^(\d+)\.(\d+)/m, from: [3, 27] },
  bash: { what: "bash", says: /^GNU bash, version (\d+)\.(\d+)/m, from: [4, 0] },
  zsh: { what: "zsh", says: /^zsh (\d+)\.(\d+)/m, from: [5, 8] },
  fish: { what: "fish", says: /^fish, version (\d+)\.(\d+)/m, from: [3, 4] },
  "systemd-analyze": { what: "systemd", says: /^systemd (\d+)()/m, from: [240, 0] },
  // The oldest for which the dashboard is built.
  chromium: { what: "Chromium", says: /^Chromium (\d+)\.(\d+)/m, from: [123, 0] },
};

const rank = ([major, minor]: number[]): number => major * 1000 + minor;

/** Asks the program. One that cannot run is of no version. */
export function isWantedVersion(name: string, file: string): boolean {
  if (!WANTED[name]) return true;
  const { says, from, to = [Infinity, 0], args = ["--version"], env } = WANTED[name];
  const { stdout } = spawnSync(file, args, {
    env: { PATH: process.env.PATH, HOME: process.env.HOME, ...env },
    stdio: ["ignore", "pipe", "ignore"],
    encoding: "utf8",
    timeout: 60_000,
  });
  const found = says.exec(stdout ?? "");
  const version = found ? rank(found.slice(1).map(Number)) : Number.NaN;
  return rank(from) <= version && version <= rank(to);
}

/** Such as `wget (GNU Wget 1.20 or later)`. */
export function describeWanted(name: string): string {
  if (!WANTED[name]) return name;
  const { what, from, to } = WANTED[name];
  const end = !to ? " or later" : rank(to) > rank(from) ? ` to ${to.join(".")}` : "";
  return `${name} (${what} ${from.join(".")}${end})`;
}
