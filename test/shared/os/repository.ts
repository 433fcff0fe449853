// Builds small packages, and serves them on loopback.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { scratchFolder } from "../../support/processes.ts";

export interface Package {
  name: string;
  version: number;
  /** Such as `runc >= 2`. */
  needs?: string;
  /** The package that it removes. */
  replaces?: string;
  /** Runs after it is unpacked. */
  script?: string;
  /** It has /etc/NAME.conf, with its version in it. */
  configured?: true;
  security?: true;
  /** As on Ubuntu, where apt-cache then prints more about it. */
  phased?: true;
}

const LOGIN = "shop:s3cret";

function write(file: string, text: string, mode = 0o644): void {
  fs.mkdirSync(dirname(file), { recursive: true });
  fs.writeFileSync(file, text, { mode });
}

const run = (cwd: string, program: string, ...words: string[]) =>
  execFileSync(program, words, { cwd, encoding: "utf8", stdio: "pipe" });

/** `broken` matches the paths that are not found. */
export async function serve(folder: string) {
  const repository = { url: "", broken: undefined as RegExp | undefined, requests: [] as string[] };
  const server = createServer((request, response) => {
    const path = decodeURIComponent(new URL(request.url, "http://localhost").pathname);
    const file = join(folder, path);
    repository.requests.push(path);
    if (repository.broken?.test(path) || !fs.statSync(file, { throwIfNoEntry: false })?.isFile()) {
      response.writeHead(404, { "content-length": 0 }).end();
    } else {
      response.end(fs.readFileSync(file));
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  repository.url = `http://${LOGIN}@127.0.0.1:${server.address().port}`;
  return repository;
}

/** Has the flat repositories `main` and `security`, and in `old` each package's version 1. */
export function buildDebs(packages: Package[]): string {
  const folder = scratchFolder();
  const indexes = { old: "", main: "", security: "" };
  for (const { name, version, needs, replaces, script, configured, security, phased } of packages) {
    const source = join(folder, "source", `${name}-${version}`);
    const control = [
      `Package: ${name}\nVersion: ${version}\nArchitecture: all\nMaintainer: Nobody <nobody@example.com>\n`,
      needs ? `Depends: ${needs.replace(/ (.*)/, " ($1)")}\n` : "",
      replaces ? `Conflicts: ${replaces}\nReplaces: ${replaces}\n` : "",
      phased ? "Phased-Update-Percentage: 99\n" : "",
      "Description: For tests\n",
    ].join("");
    write(join(source, "DEBIAN/control"), control);
    write(join(source, "opt", name), `${version}\n`);
    if (script) write(join(source, "DEBIAN/postinst"), `#!/bin/sh\nset -e\n${script}\n`, 0o755);
    if (configured) {
      write(join(source, `etc/${name}.conf`), `${version}\n`);
      write(join(source, "DEBIAN/conffiles"), `/etc/${name}.conf\n`);
    }
    const archive = version === 1 ? "old" : security ? "security" : "main";
    const file = join(folder, archive, `${name}_${version}_all.deb`);
    fs.mkdirSync(dirname(file), { recursive: true });
    run(folder, "dpkg-deb", "--root-owner-group", "-Znone", "--build", source, file);
    const bytes = fs.readFileSync(file);
    indexes[archive] +=
      `${control}Filename: ${name}_${version}_all.deb\nSize: ${bytes.length}\nSHA256: ${sha256(bytes)}\n\n`;
  }
  for (const [archive, index] of Object.entries(indexes)) {
    const origin = archive === "security" ? "Origin: Debian\nLabel: Debian-Security\n" : "";
    const sums = `SHA256:\n ${sha256(index)} ${index.length} Packages\n`;
    write(join(folder, archive, "Packages"), index);
    write(join(folder, archive, "Release"), `${origin}Date: Mon, 01 Jan 2024 00:00:00 UTC\n${sums}`);
  }
  return folder;
}

const sha256 = (bytes: Buffer | string) => createHash("sha256").update(bytes).digest("hex");

const advisory = ({ name, version, security }: Package) => `
  <update from="nobody@example.com" status="stable" type="${security ? "security" : "recommended"}" version="1">
    <id>fix-${name}</id><title>${name}</title><issued date="1700000000"/><description>For tests</description>
    <pkglist><collection><package name="${name}" epoch="0" version="${version}" release="1" arch="noarch">
      <filename>${name}-${version}-1.noarch.rpm</filename>
    </package></collection></pkglist>
  </update>`;

/** Has the repository `main`, the same without advisories as `plain`, and in `old` each package's version 1. */
export function buildRpms(packages: Package[]): string {
  const folder = scratchFolder();
  const specs = packages.map(({ name, version, needs, replaces, script, configured }) => {
    const files = [`/opt/${name}`, ...(configured ? [`/etc/${name}.conf`] : [])];
    const lines = [
      `Name: ${name}\nVersion: ${version}\nRelease: 1\nSummary: For tests\nLicense: MIT\nBuildArch: noarch\nAutoReqProv: no`,
      needs && `Requires: ${needs}`,
      replaces && `Obsoletes: ${replaces}`,
      name === "base" && "Provides: /bin/sh",
      "%description\n%install\nmkdir -p %{buildroot}/opt %{buildroot}/etc",
      ...files.map((file) => `echo ${version} >%{buildroot}${file}`),
      script && `%post\n${script}`,
      `%files\n${files.join("\n%config(noreplace) ")}\n`,
    ];
    write(join(folder, `${name}-${version}.spec`), lines.filter(Boolean).join("\n"));
    return `${name}-${version}.spec`;
  });
  const macros = [`_topdir ${folder}`, `_dbpath ${folder}/db`, `_tmppath ${folder}`, "__os_install_post %{nil}"];
  run(folder, "rpmbuild", "-bb", "--quiet", ...macros.flatMap((macro) => ["--define", macro]), ...specs);
  for (const { name, version } of packages) {
    const file = `${name}-${version}-1.noarch.rpm`;
    fs.cpSync(join(folder, "RPMS/noarch", file), join(folder, version === 1 ? "old" : "main", file));
  }
  run(folder, "createrepo_c", "--no-database", "main");
  fs.cpSync(join(folder, "main"), join(folder, "plain"), { recursive: true });
  const updates = packages.filter(({ version }) => version === 2);
  write(join(folder, "updateinfo.xml"), `<updates>${updates.map(advisory).join("")}</updates>`);
  run(folder, "modifyrepo_c", "updateinfo.xml", "main/repodata");
  return folder;
}
