// Each image is made from Debian's and conda-forge's builds of the programs that the published one holds.
import { cpSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { CLI_FILE } from "../../support/cli.ts";
import { scratchFolder } from "../../support/processes.ts";
import { push } from "./registry.ts";
import { FROM, NODE_JS, released, run, VERSIONS } from "./tools.ts";

/** The release that Debian 13 packages. */
export const ETCD_TAG = "3.5.16-0";
/** The agent's image without fleetroll's own code, which a node can keep from run to run. */
export const AGENT_BASE = "docker.io/library/fleetroll:base";
const CONTROL_PLANE = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
const LIBRARIES = "usr/lib/x86_64-linux-gnu";
const LOADER = "ld-linux-x86-64.so.2";
const LIBC = ["libc.so.6", "libresolv.so.2", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1"];
const PROJECT = resolve(import.meta.dirname, "../../..");

// kubeadm's health check runs `/pause -v`, and waits for it to end.
const PAUSE = `#include <signal.h>
#include <unistd.h>
static void leave(int number) { _exit(0); }
int main(int count, char **arguments) {
  signal(SIGTERM, leave);
  signal(SIGCHLD, SIG_IGN);
  while (count == 1) pause();
}`;

/** By its path in the image: a file to copy, a program's text, or a link. */
type Files = Record<string, string | { text: string } | { link: string }>;

export async function layerOf(files: Files, archive = join(scratchFolder(), "layer.tar")): Promise<string> {
  const root = join(scratchFolder(), "root");
  mkdirSync(join(root, "tmp"), { recursive: true });
  for (const [path, source] of Object.entries(files)) {
    const to = join(root, path);
    mkdirSync(dirname(to), { recursive: true });
    if (typeof source === "string") cpSync(source, to, { recursive: true, dereference: true });
    else if ("link" in source) symlinkSync(source.link, to);
    else writeFileSync(to, source.text, { mode: 0o755 });
  }
  await run("tar", ["-C", root, "-cf", archive, "."]);
  return archive;
}

/** The image that a release's kubeadm wants for a component. */
export async function imageName(version: string, component: string): Promise<string> {
  const list = await run(released(version, "kubeadm"), ["config", "images", "list", "--kubernetes-version", version]);
  const name = list.split("\n").find((each) => each.includes(`/${component}:`));
  if (!name) throw new Error(`kubeadm ${version} names no image for ${component}:\n${list}`);
  return name;
}

/** Layers that are kept in the cluster's folder, for images that a test makes. */
export function keptLayers(folder: string) {
  const at = (name: string) => join(folder, `${name}.tar`);
  return { libc: at("libc"), busybox: at("busybox"), agent: at("agent") };
}

/** Pushes every image that the nodes need, before and after their upgrades. */
export async function pushImages(folder: string, port: number): Promise<void> {
  const work = scratchFolder();
  const [debian, pause] = [join(work, "debian"), join(work, "pause")];
  const extract = ["--variant=extract", "--skip=chroot/mount", "--include=etcd-server,etcd-client,busybox"];
  await run("mmdebstrap", [...extract, "trixie", debian]);
  await run("gcc", ["-static", "-Os", "-x", "c", "-o", pause, "-"], { stdin: PAUSE });

  const { libc, busybox, agent } = keptLayers(folder);
  const [loader, program] = [join(debian, LIBRARIES, LOADER), join(debian, "usr/bin/busybox")];
  const libraries = LIBC.map((name) => [`${LIBRARIES}/${name}`, join(debian, LIBRARIES, name)]);
  await layerOf({ [`lib64/${LOADER}`]: loader, ...Object.fromEntries(libraries) }, libc);
  const applets = (await run(loader, ["--library-path", dirname(loader), program, "--list"])).split("\n");
  const links = applets.map((name) => [`bin/${name}`, { link: "busybox" }]);
  await layerOf({ ...Object.fromEntries(links), "bin/busybox": program }, busybox);
  await push(port, { name: "library/busybox:1.37", layers: [libc, busybox] });

  const etcd = ["etcd", "etcdctl", "etcdutl"].map((name) => [`usr/local/bin/${name}`, join(debian, "usr/bin", name)]);
  const etcdImage = (await imageName(FROM, "etcd")).replace(/:.*/, `:${ETCD_TAG}`);
  await push(port, { name: etcdImage, layers: [libc, await layerOf(Object.fromEntries(etcd))] });

  const pauseLayer = await layerOf({ pause });
  for (const version of VERSIONS) {
    const config = { Entrypoint: ["/pause"] };
    await push(port, { name: await imageName(version, "pause"), layers: [pauseLayer], config });
    for (const name of CONTROL_PLANE) {
      const layer = await layerOf({ [`usr/local/bin/${name}`]: released(version, name) });
      await push(port, { name: await imageName(version, name), layers: [libc, layer] });
    }
  }

  await layerOf({ ...(await nodeJs()), ...(await dependencies()) }, agent);
  await push(port, { name: AGENT_BASE, layers: [libc, agent] });
}

async function nodeJs(): Promise<Files> {
  const program = join(NODE_JS, "bin/node");
  const linked = [...(await run("ldd", [program])).matchAll(/(\S+) => (\S+)/g)];
  const own = linked.filter(([, , path]) => resolve(path).startsWith(resolve(NODE_JS)));
  const libraries = own.map(([, name, path]) => [`usr/local/lib/${name}`, path]);
  return { "usr/local/bin/node": program, ...Object.fromEntries(libraries) };
}

async function dependencies(): Promise<Files> {
  const listed = await run("npm", ["ls", "--omit=dev", "--omit=peer", "--all", "--parseable"], { cwd: PROJECT });
  const paths = listed.split("\n").map((path) => relative(PROJECT, path));
  const outermost = paths.filter((path) => path.split("node_modules/").length === 2);
  return Object.fromEntries(outermost.map((path) => [`fleetroll/${path}`, join(PROJECT, path)]));
}

/** Laid out as the Dockerfile does it, with the build that is under test. */
export async function pushAgent(folder: string, port: number): Promise<string> {
  const { libc, agent } = keptLayers(folder);
  const own = await layerOf({
    "fleetroll/dist": dirname(CLI_FILE),
    "fleetroll/package.json": join(PROJECT, "package.json"),
  });
  const name = `fleetroll:${Date.now()}`;
  const config = { Entrypoint: ["node", "/fleetroll/dist/fleetroll.js"], User: "65532:65532" };
  await push(port, { name: `library/${name}`, layers: [libc, agent, own], config });
  return name;
}
