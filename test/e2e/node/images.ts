// No registry is used. Each image is one layer, made from the same programs that the published one holds.
import { createHash } from "node:crypto";
import { copyFileSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { scratchFolder } from "../../support/processes.ts";
import { FROM, released, run, TO } from "./tools.ts";

/** The release that Debian 13 packages. */
export const ETCD_TAG = "3.5.16-0";
const CONTROL_PLANE = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
const LIBRARIES = "usr/lib/x86_64-linux-gnu";
const LOADER = "ld-linux-x86-64.so.2";

// kubeadm's health check runs `/pause -v`, and waits for it to end.
const PAUSE = `#include <signal.h>
#include <unistd.h>
static void leave(int number) { _exit(0); }
int main(int count, char **arguments) {
  signal(SIGTERM, leave);
  signal(SIGCHLD, SIG_IGN);
  while (count == 1) pause();
}`;

interface Image {
  name: string;
  /** By the path in the image, the file to copy. */
  files: Record<string, string>;
  clients?: Record<string, string>;
  entrypoint?: string[];
}

/** The image that a release's kubeadm wants for a component. */
export async function imageName(version: string, component: string): Promise<string> {
  const list = await run(released(version, "kubeadm"), ["config", "images", "list", "--kubernetes-version", version]);
  const name = list.split("\n").find((each) => each.includes(`/${component}:`));
  if (!name) throw new Error(`kubeadm ${version} names no image for ${component}:\n${list}`);
  return name;
}

/** Writes an OCI archive into `folder` for each image that the guest needs, before and after its upgrade. */
export async function writeImages(folder: string): Promise<void> {
  const work = scratchFolder();
  const [debian, pause] = [join(work, "debian"), join(work, "pause")];
  const extract = ["--variant=extract", "--skip=chroot/mount", "--include=etcd-server,etcd-client,busybox"];
  await run("mmdebstrap", [...extract, "trixie", debian]);
  await run("gcc", ["-static", "-Os", "-x", "c", "-o", pause, "-"], PAUSE);

  const [loader, busybox] = [join(debian, LIBRARIES, LOADER), join(debian, "usr/bin/busybox")];
  const libc = { [`lib64/${LOADER}`]: loader };
  for (const name of ["libc.so.6", "libresolv.so.2"]) libc[`${LIBRARIES}/${name}`] = join(debian, LIBRARIES, name);
  const applets = (await run(loader, ["--library-path", dirname(loader), busybox, "--list"])).split("\n");
  const etcd = ["etcd", "etcdctl", "etcdutl"].map((name) => [`usr/local/bin/${name}`, join(debian, "usr/bin", name)]);

  const images: Image[] = [
    {
      name: "docker.io/library/busybox:1.37",
      files: { ...libc, "bin/busybox": busybox },
      clients: Object.fromEntries(
        applets.filter((name) => name !== "busybox").map((name) => [`bin/${name}`, "busybox"]),
      ),
    },
    {
      name: (await imageName(FROM, "etcd")).replace(/:.*/, `:${ETCD_TAG}`),
      files: { ...libc, ...Object.fromEntries(etcd) },
    },
  ];
  for (const version of [FROM, TO]) {
    images.push({ name: await imageName(version, "pause"), files: { pause }, entrypoint: ["/pause"] });
    for (const program of CONTROL_PLANE) {
      const files = { ...libc, [`usr/local/bin/${program}`]: released(version, program) };
      images.push({ name: await imageName(version, program), files });
    }
  }
  mkdirSync(folder, { recursive: true });
  for (const [index, image] of images.entries()) await writeArchive(image, join(folder, `${index}.tar`));
}

async function layerOf({ files, clients = {} }: Image): Promise<Buffer> {
  const work = scratchFolder();
  const root = join(work, "root");
  mkdirSync(join(root, "tmp"), { recursive: true });
  for (const [path, source] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    copyFileSync(source, join(root, path));
  }
  for (const [path, target] of Object.entries(clients)) symlinkSync(target, join(root, path));
  await run("tar", ["-C", root, "-cf", join(work, "layer.tar"), "."]);
  return readFileSync(join(work, "layer.tar"));
}

async function writeArchive(image: Image, archive: string): Promise<void> {
  const layout = scratchFolder();
  mkdirSync(join(layout, "blobs/sha256"), { recursive: true });
  function blob(kind: string, content: Buffer | object) {
    const bytes = Buffer.isBuffer(content) ? content : Buffer.from(JSON.stringify(content));
    const digest = createHash("sha256").update(bytes).digest("hex");
    writeFileSync(join(layout, "blobs/sha256", digest), bytes);
    return { mediaType: `application/vnd.oci.image.${kind}`, digest: `sha256:${digest}`, size: bytes.length };
  }

  const layer = blob("layer.v1.tar", await layerOf(image));
  const config = blob("config.v1+json", {
    architecture: "amd64",
    os: "linux",
    config: {
      Env: ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"],
      Entrypoint: image.entrypoint,
    },
    rootfs: { type: "layers", diff_ids: [layer.digest] },
  });
  const manifest = blob("manifest.v1+json", { schemaVersion: 2, config, layers: [layer] });
  const manifests = [{ ...manifest, annotations: { "io.containerd.image.name": image.name } }];
  writeFileSync(join(layout, "index.json"), JSON.stringify({ schemaVersion: 2, manifests }));
  writeFileSync(join(layout, "oci-layout"), JSON.stringify({ imageLayoutVersion: "1.0.0" }));
  await run("tar", ["-C", layout, "-cf", archive, "oci-layout", "index.json", "blobs"]);
}
