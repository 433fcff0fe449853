import { cpSync, existsSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { ROOT } from "../../docs/pages.ts";
import { CliProcess } from "../../support/cli.ts";
import { scratchFolder, spawnOwned } from "../../support/processes.ts";

/** Gives what it printed on stdout, and throws with all that it printed if it fails. */
export async function succeed(cwd: string, [program, ...args]: string[], env = process.env): Promise<string> {
  const child = spawnOwned(program, args, { cwd, env, stdio: ["ignore", "pipe", "pipe"] });
  const { code, stdout, stderr } = await new CliProcess(child).ended;
  if (code !== 0) throw new Error(`${program} ${args.join(" ")} exited with ${code}:\n${stdout}${stderr}`);
  return stdout;
}

/** Gives the packages that npm fetched, from the registry or its cache, also those of any npm that it started. */
export async function npm(cwd: string, ...args: string[]): Promise<string[]> {
  const logs = scratchFolder();
  await succeed(cwd, ["npm", ...args, "--prefer-offline", "--no-audit", "--no-fund", `--logs-dir=${logs}`]);
  const text = readdirSync(logs).map((name) => readFileSync(join(logs, name), "utf8"));
  return [...new Set(text.join("\n").match(/[\w.-]+(?=\/-\/[\w.-]+\.tgz)/g))];
}

/** The files as they are now, committed or not, with nothing that is built or installed. */
async function cleanCopy(): Promise<string> {
  const folder = scratchFolder();
  const listed = await succeed(ROOT, ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
  for (const file of listed.split("\0").filter((name) => name !== "" && existsSync(join(ROOT, name))))
    cpSync(join(ROOT, file), join(folder, file));
  return folder;
}

export async function packedTarball(): Promise<string> {
  const folder = await cleanCopy();
  symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"), "junction");
  await npm(folder, "pack");
  return join(
    folder,
    readdirSync(folder).find((name) => name.endsWith(".tgz")),
  );
}

export async function gitUrl(): Promise<string> {
  const folder = await cleanCopy();
  // With no HOME, the user's hooks and signing stay out of it.
  const git = (...args) => succeed(folder, ["git", ...args], { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: "1" });
  await git("init", "--quiet");
  await git("add", "--all");
  await git("-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--quiet", "--message=Copy");
  return `git+${pathToFileURL(folder)}`;
}
