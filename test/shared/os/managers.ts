// Nodes with real apt, dnf or zypper, which all have the same packages and the same updates.
import { once } from "node:events";
import * as fs from "node:fs";
import { onTestFinished } from "vitest";
import { lacks, NO_ROOT } from "../distributions/scripts/root.ts";
import { createNode, type Node } from "./node.ts";
import { buildDebs, buildRpms, type Package, serve } from "./repository.ts";

const RPM_TOOLS = ["rpm", "rpmbuild", "createrepo_c", "modifyrepo_c"];
export const LACKS = {
  apt: NO_ROOT || lacks("apt-get", "dpkg-deb"),
  dnf: NO_ROOT || lacks("dnf", ...RPM_TOOLS),
  zypper: NO_ROOT || lacks("zypper", ...RPM_TOOLS),
};
export type Manager = keyof typeof LACKS;

/** With /run/hang, it stops while the package is half installed. */
const DAEMON_SCRIPT = `if [ -e /run/hang ]; then mv /run/hang /run/hanging; sleep 600; fi
systemctl restart daemon
if [ -x /usr/sbin/invoke-rc.d ]; then invoke-rc.d daemon restart; deb-systemd-invoke restart daemon; fi`;

const UPDATES: Package[] = [
  { name: "daemon", version: 2, script: DAEMON_SCRIPT, configured: true },
  { name: "ssl", version: 2, security: true },
  { name: "ssl", version: 3 },
  { name: "image", version: 2, needs: "image-abi2", phased: true },
  { name: "kubelet", version: 2, security: true },
  { name: "containerd.io", version: 2 },
  { name: "needs-runtime", version: 2, needs: "containerd.io >= 2", security: true },
  { name: "held", version: 2, security: true },
  { name: "db-server", version: 2 },
  { name: "usurper", version: 2, replaces: "base" },
];
const INSTALLED = ["base", ...new Set(UPDATES.map(({ name }) => name))];
const PACKAGES = [
  ...INSTALLED.map((name): Package => ({ name, version: 1, ...(name === "daemon" && { configured: true }) })),
  ...UPDATES,
  { name: "image-abi2", version: 2 },
];

export const BEFORE = Object.fromEntries(INSTALLED.map((name) => [name, "1"]));
/** With `db-*` excluded. */
export const AFTER = { ...BEFORE, daemon: "2", ssl: "3", image: "2", "image-abi2": "2" };

const built = new Map<typeof buildDebs, string>();

async function setUpApt(node: Node, url: string, advisories: boolean) {
  for (const folder of ["etc/apt/preferences.d", "var/lib/dpkg/updates", "var/lib/apt/lists", "var/log/apt"]) {
    fs.mkdirSync(node.path(folder), { recursive: true });
  }
  fs.mkdirSync(node.path("/var/cache/apt/archives/partial"), { recursive: true });
  node.write(
    "/etc/apt/apt.conf.d/tests",
    'APT::Sandbox::User "root";\nAcquire::Retries "0";\nAPT::Get::Always-Include-Phased-Updates "1";\n',
  );
  node.write("/etc/dpkg/dpkg.cfg", "force-unsafe-io\n");
  const archives = advisories ? ["main", "security"] : ["main"];
  node.write("/etc/apt/sources.list", archives.map((name) => `deb [trusted=yes] ${url}/${name} ./\n`).join(""));
  for (const name of ["ldconfig", "start-stop-daemon"]) node.standIn(`/usr/sbin/${name}`, "");
  // The real one may run an init script, which starts its service without systemd.
  node.standIn("/usr/sbin/invoke-rc.d", 'echo "invoke-rc.d $*" >>/run/calls');
  await node.shell("dpkg -i /tmp/old/*.deb; echo held hold | dpkg --set-selections");
}

function setUpDnf(node: Node, repository: string) {
  node.write("/etc/dnf/dnf.conf", "[main]\nexcludepkgs=held\nbest=1\nretries=1\nskip_if_unavailable=1\n");
  node.write("/etc/dnf/vars/releasever", "9\n");
  node.write("/etc/yum.repos.d/main.repo", `${repository}skip_if_unavailable=1\n`);
}

function setUpZypper(node: Node, repository: string) {
  node.write("/etc/os-release", 'ID="opensuse-leap"\n');
  node.write("/etc/zypp/zypp.conf", "[main]\ndownload.max_silent_tries = 1\n");
  node.write("/etc/zypp/locks", "type: package\nmatch_type: glob\ncase_sensitive: on\nsolvable_name: held\n");
  node.write("/etc/zypp/repos.d/main.repo", `${repository}type=rpm-md\n`);
}

const PROGRAMS = {
  apt: "apt-get apt-cache apt-config dpkg dpkg-deb dpkg-query dpkg-split deb-systemd-invoke perl".split(" "),
  dnf: ["dnf", "python3", "rpm"],
  zypper: "zypper rpm rpmdb rpmdb2solv repo2solv gpg gpgconf".split(" "),
};

/** The package `held` is held by the node's own settings. */
export async function createManagedNode(manager: Manager, { advisories = true } = {}) {
  const build = manager === "apt" ? buildDebs : buildRpms;
  if (!built.has(build)) built.set(build, build(PACKAGES));
  const folder = built.get(build);
  const repository = await serve(folder);
  const node = createNode(PROGRAMS[manager]);
  fs.cpSync(`${folder}/old`, node.path("/tmp/old"), { recursive: true });
  if (manager === "apt") {
    await setUpApt(node, repository.url, advisories);
  } else {
    const section = `[main-repo]\nname=main\nenabled=1\ngpgcheck=0\nbaseurl=${repository.url}/${advisories ? "main" : "plain"}\n`;
    node.write("/etc/rpm/macros", "%_dbpath /var/lib/rpm\n");
    (manager === "dnf" ? setUpDnf : setUpZypper)(node, section);
    await node.shell("rpm -i /tmp/old/*.rpm");
  }

  /** What is on record. A package that is half installed, or there twice, has no plain number. */
  async function versions(root = "/"): Promise<Record<string, string>> {
    const lines = await node.shell(
      manager === "apt"
        ? `dpkg-query -W -f '\${Package} \${Version}\${db:Status-Status}\\n' | sed 's/\\([0-9]\\)installed$/\\1/'`
        : `rpm --root ${root} -qa --qf '%{NAME} %{VERSION}\\n'`,
    );
    const found: Record<string, string> = {};
    for (const [, name, version] of lines.matchAll(/^(\S+) (\S+)$/gm)) found[name] = (found[name] ?? "") + version;
    return found;
  }

  /** Makes the next installation of `daemon` hang, and resolves when it does. */
  async function hang(): Promise<void> {
    node.write("/run/hang", "");
    const watcher = fs.watch(node.path("/run"));
    onTestFinished(() => watcher.close());
    while (!node.has("/run/hanging")) await once(watcher, "change");
  }
  return { ...node, repository, versions, hang };
}
