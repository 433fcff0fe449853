// A node with a stand-in systemd, on which the revert's timer ticks by a made-up uptime.
import * as fs from "node:fs";
import { expect } from "vitest";
import { createPackagedNode } from "./kubeadm-managers.ts";
import { createNode, NEW, OLD, STATE, succeeds } from "./kubeadm-node.ts";
import { createRoot, type Step } from "./root.ts";

export const SAVED = `${STATE}/saved`;
export const UNITS = "/etc/systemd/system";
export const CONFIG = "/var/lib/kubelet/config.yaml";
/** What the stand-ins know. It is under /var, so that a copy of the node's state has it. */
export const FAKE = "/var/fake";
const TOOLS = "cat cmp cp cut grep head ln mkdir mv rm sed sha256sum stat sync tail tr".split(" ");

const SYSTEMCTL = `cd ${FAKE}; read -r unit <unit; for last; do :; done; last=\${last%.service}.service
  known() { [ "$last" = "$unit" ] || { echo "Unit $last not found." >&2; exit 5; }; }
  case $* in
    cat*) known; cat /etc/$unit ;;
    show*) if [ "$last" = "$unit" ]; then cat shown; else echo ActiveState=inactive; fi ;;
    daemon-reload) ;;
    "enable fleetroll-revert.timer") [ -f ${UNITS}/$2 ] && mkdir -p ${UNITS}/timers.target.wants && : >${UNITS}/timers.target.wants/$2 ;;
    "start fleetroll-revert.timer") [ -f ${UNITS}/$2 ] && [ -f ${UNITS}/fleetroll-revert.service ] && : >ticking ;;
    "is-active --quiet fleetroll-revert.timer") [ -e ticking ] ;;
    "stop fleetroll-revert.timer"*) rm -f ticking ;;
    "restart fleetroll-restore.service") sed -n 's/^ExecStart=//p' /run/systemd/system/$2 | busybox xargs env >>journal ;;
    reset-failed*) known ;;
    stop*) known; echo stop >>/run/calls ;;
    restart*) known; read -r program <program; $program --version | head -n 1 >running; echo "restart $(cat running)" >>/run/calls ;;
    *) echo "Unknown command verb $1." >&2; exit 1 ;;
  esac`;

/** A cursor is a line's number. */
const JOURNALCTL = `from=1 lines=100000 cursor=
  while [ $# -gt 0 ]; do case $1 in
    -q | -b | --no-pager) ;; -o | -u) shift ;; -n) lines=$2; shift ;; --lines=*) lines=\${1#*=} ;;
    --after-cursor=s=1\\;i=*) from=$((\${1##*=} + 1)) ;; --show-cursor) cursor=1 ;;
    *) echo "journalctl: unrecognized option '$1'" >&2; exit 1 ;;
  esac; shift; done
  tail -n +$from ${FAKE}/journal | tail -n $lines
  [ -z "$cursor" ] || echo "-- cursor: s=1;i=$(grep -c '' ${FAKE}/journal)"`;

/** The mirror is still reached with the real curl. */
const CURL = `for last; do :; done; read -r port status <${FAKE}/health
  case $last in http://127.0.0.1:$port/healthz) ;; */healthz) status=000 ;; *) exec /usr/bin/curl "$@" ;; esac
  printf $status; [ $status != 000 ] || exit 7`;

/** The words of a story about the node. `each N WORDS` says them before each of N ticks. */
const STORY = `F=/host${FAKE}; . $F/clock; read -r unit <$F/unit; read -r program <$F/program
  mount --bind $F/uptime /host/proc/uptime; mount --bind $F/boot /host/proc/sys/kernel/random/boot_id
  is() { printf '%s\\n' ActiveState=$1 SubState=$2 MainPID=\${3:-0} NRestarts=$restarts ExecMainStartTimestampMonotonic=$life \\
    ControlGroup=/system.slice/$unit "ExecStart={ path=$program ; argv[]=$program ; }" >$F/shown; down=; }
  say() { printf '%s\\n' "$@" >>$F/journal; }
  health() { echo \${2:-10248} $1 >$F/health; }
  start() {
    if [ -n "$down" ]; then restarts=$((restarts + 1)); say "$unit: Scheduled restart job, restart counter is at $restarts." "Stopped it."; fi
    life=$((life + 1)); is \${1:-active} \${2:-running} 99999
  }
  ends() { say "\${1:-panic: broken}" "$unit: Main process exited, code=exited, status=1/FAILURE" "$unit: Failed with result 'exit-code'."; }
  exits() { ends "$@"; is activating auto-restart; down=1; }
  crash() { start; exits "$@"; }
  reboot() { now=5 restarts=0 down=; echo "boot-$life" >$F/boot; : >$F/journal; start; }
  install() { cp /host/srv/$1 /host$program.new; mv /host$program.new /host$program; }
  tick() {
    now=$((now + \${1:-15})); echo "$now.42 1.00" >$F/uptime
    [ -e $F/ticking ] || return 0
    chroot /host /usr/bin/env -i PATH=/usr/local/sbin:/usr/bin:/sbin /bin/sh -c "$(sed -n 's/^ExecStart=-\\{0,1\\}//p' /host${UNITS}/fleetroll-revert.service $F/loaded 2>/dev/null | head -n 2)"
  }
  each() { local left=$1; while [ $((left -= 1)) -ge 0 ]; do eval "\${2:-}"; tick; done; }
  cp /host${UNITS}/fleetroll-revert.service $F/loaded 2>/dev/null
  trap 'echo "now=$now life=$life restarts=$restarts down=$down" >$F/clock' EXIT`;

type Root = ReturnType<typeof createRoot>;

export function addSystemd(root: Root, unit: string, program: string, gnu = false) {
  root.install("busybox");
  fs.mkdirSync(root.path("/sbin"));
  for (const name of TOOLS) {
    if (gnu) root.install(name, `/sbin/${name}`);
    else fs.symlinkSync("/usr/bin/busybox", root.path(`/sbin/${name}`));
  }
  // Busybox's would run its own wget, dpkg and rpm instead of the stand-ins.
  root.install("timeout", "/sbin/timeout");
  for (const folder of ["/run/systemd/system", UNITS]) fs.mkdirSync(root.path(folder), { recursive: true });
  root.standIn("/usr/bin/systemctl", SYSTEMCTL);
  root.standIn("/usr/bin/journalctl", JOURNALCTL);
  root.standIn("/usr/local/bin/curl", CURL);
  root.write("/run/calls", "");
  const shown = `ActiveState=active\nSubState=running\nMainPID=99999\nNRestarts=0\nExecMainStartTimestampMonotonic=1
ControlGroup=/system.slice/${unit}\nExecStart={ path=${program} ; argv[]=${program} ; }`;
  const clock = "now=1000 life=1 restarts=0 down=";
  const facts = {
    unit,
    program,
    shown,
    clock,
    uptime: "1000.00 1.00",
    boot: "boot-0",
    health: "10248 200",
    journal: "",
  };
  for (const [name, text] of Object.entries(facts)) root.write(`${FAKE}/${name}`, `${text}\n`);
}

function withTimer<Node extends Root>(
  node: Node,
  base: Step,
  run: (step: Step) => ReturnType<Root["run"]>,
  from: string,
) {
  const step = ({ edit = String, ...given }: Partial<Step>) =>
    run({
      ...base,
      ...given,
      run: { from, ...given.run },
      edit: (script) => `mount --bind /host${FAKE}/boot /host/proc/sys/kernel/random/boot_id\n${edit(script)}`,
    });
  return {
    ...node,
    calls: () => node.read("/run/calls").split("\n").filter(Boolean),
    job: step,
    arm: (given: Partial<Step> = {}) =>
      step({ step: "prepare", ...given, env: { REVERT_AFTER: "60", REVERT_SNAPSHOT: "false", ...given.env } }),
    rollBack: (given: Partial<Step> = {}) =>
      step({ part: base.part, rollback: true, version: from, ...given, run: { from: base.version, ...given.run } }),
    /** Runs in the pod's shell, and the timer's commands on the node. */
    story: (text: string) => succeeds(run({ ...base, reports: true, edit: () => `${STORY}\n${text}\ntrue` })),
    outcome() {
      const isArmed = node.has(`${FAKE}/ticking`);
      if (!isArmed) {
        expect([...node.list(UNITS), ...node.list(`${UNITS}/timers.target.wants`)].join()).not.toContain("fleetroll");
        expect(node.has(`${STATE}/revert`)).toBe(false);
      }
      return isArmed ? "armed" : node.has(`${STATE}/reverted`) ? "reverted" : "disarmed";
    },
  };
}

export async function kubeadmNode({ role = "worker", kind = "binary", gnu = false } = {}) {
  const node = kind === "binary" ? await createNode({ role }) : await createPackagedNode(kind, role);
  addSystemd(node, "kubelet.service", "/usr/bin/kubelet", gnu);
  node.write(CONFIG, "maxPods: 1\n", 0o600);
  node.write("/etc/kubeadm-does", `echo 'maxPods: 2' >${CONFIG}`);
  for (const [name, version] of Object.entries({ old: OLD, new: NEW, other: "v1.34.9" })) {
    node.standIn(`/srv/${name}`, `echo Kubernetes ${version}`);
  }
  const base = { part: "kubelet", role, version: NEW };
  return withTimer(node, base, (step) => node.step(step.part, step), OLD);
}

export function rancherNode({ distribution = "k3s", role = "worker", gnu = false } = {}) {
  const root = createRoot();
  const build = distribution === "k3s" ? "+k3s1" : "+rke2r1";
  const program = `/usr/local/bin/${distribution}`;
  const unit = `${distribution}${role === "worker" ? "-agent" : distribution === "k3s" ? "" : "-server"}.service`;
  const versions = { old: `v1.34.1${build}`, new: `v1.34.3${build}`, other: `v1.34.9${build}` };
  addSystemd(root, unit, program, gnu);
  for (const [name, version] of Object.entries(versions)) {
    root.standIn(
      `/srv/${name}`,
      `[ "$1" != --version ] || { echo '${distribution} version ${version} (abc)'; echo go version go1.24.6; exit; }
      { printf ${name}; printf ' [%s]' "$@"; echo; } >>/run/calls; [ ! -e /etc/reset-does ] || . /etc/reset-does`,
    );
  }
  root.write(program, root.read("/srv/old"), 0o755);
  root.write(
    `/etc/${unit}`,
    `[Service]\nEnvironmentFile=-/etc/k.env\nExecStart=${program} \\\n  server \\\n  '--node-label=a b' \\\n\n`,
  );
  const base = { part: "node", distribution, role, version: versions.new };
  return {
    ...withTimer(root, base, root.run, versions.old),
    program,
    versions,
    installed: () => Object.keys(versions).find((name) => root.read(`/srv/${name}`) === root.read(program)),
  };
}

export const DATA = "/var/lib/rancher/k3s";

/** The step's settings for arming with a snapshot. Taking one has tests of its own, so this one is only copied. */
export function withSnapshot(node: Root, kind: "sqlite" | "etcd"): Partial<Step> {
  node.write(`${DATA}/server/db/state.db`, "older");
  node.write(`${DATA}/server/token`, "token");
  for (const [name, text] of kind === "etcd"
    ? [["", "older"]]
    : [
        ["/state.db", "older"],
        ["/token", "token"],
      ]) {
    node.write(`${DATA}/snapshot${name}`, text);
  }
  node.standIn("/usr/local/bin/k3s-killall.sh", "echo killall >>/run/calls");
  const taken = `snapshot_rancher() { data=${DATA}; report_snapshot ${DATA}/snapshot; }\ntake_snapshot() {`;
  return { env: { REVERT_SNAPSHOT: "true" }, edit: (script) => script.replace("take_snapshot() {", taken) };
}
