import { spawn } from "node:child_process";
import { once } from "node:events";
import { relative, resolve } from "node:path";
import { errorCode } from "../../shared/errors.ts";
import { readAtMost, TooLarge } from "../../shared/http/body.ts";
import { formatLimit, MAX_FILE_BYTES } from "../../shared/model/limits.ts";
import { quoted } from "../../shared/text/wording.ts";
import { Unreadable } from "./findings.ts";

/** In order of preference. */
const BUILDERS = [
  ["kustomize", "build"],
  ["kubectl", "kustomize"],
] as const;

/** A path as kustomize prints it, which is absolute or else relative to its kustomization. */
function shortPath(path: string): string {
  return quoted(path.startsWith("/") ? relative(".", path) || "." : path);
}

/**
 * kustomize's errors quote literals, patches and lines of env files, which may be a Secret's values. So its text is
 * never shown. These are its common errors, of which only paths, line numbers and the names of resources are taken.
 */
const CAUSES: [RegExp, (...parts: string[]) => string][] = [
  [
    /unable to find one of 'kustomization.yaml'.* in directory '([^']+)'/,
    (folder) => `${shortPath(folder)} has no kustomization.yaml; add one, or read plain files with -f`,
  ],
  [
    /lstat (\/.+?): no such file or directory/,
    (path) => `it lists ${shortPath(path)}, which does not exist; restore that, or take it off the list`,
  ],
  [
    /security; file '([^']+)' is not in or below/,
    (path) => `${shortPath(path)} is outside its folder; move it there, or list a folder with its own kustomization`,
  ],
  [
    /MalformedYAMLError: yaml: (?:line (\d+))?.* in File: (.+)/,
    (line, file) =>
      `${shortPath(file)} is not valid YAML${line && ` near line ${line}`}; to see why, give it to fleetroll validate -f`,
  ],
  [
    /invalid Kustomization: json: unknown field "([A-Za-z]{1,40})"/,
    (field) => `a kustomization has the unknown field ${field}; check its spelling`,
  ],
  [
    /invalid Kustomization: yaml: line (\d+)/,
    (line) => `a kustomization is not valid YAML near line ${line}; check its indentation`,
  ],
  [
    /from '([^']+)': missing (kind|metadata\.name|Resource metadata)/,
    (file) => `a document in ${shortPath(file)} is not a resource; give it apiVersion, kind and metadata.name`,
  ],
  [
    /already registered id: (\w+)\.[^/\s]+\/([\w.-]+)\.[\w[\]-]+/,
    (kind, name) => `${kind} ${name} is defined twice; remove or rename one`,
  ],
  [
    /no matches for Id (\w+)\.[^/\s]+\/([\w.-]+)\.[\w[\]-]+/,
    (kind, name) => `a patch is for ${kind} ${name}, which is not among the resources; correct or remove the patch`,
  ],
  [
    /unable to parse SM or JSON patch/,
    () => "a patch is neither a resource nor a JSON patch; check each, and write one that starts with [ as JSON",
  ],
  [/invalid literal source/, () => "a generator has a literal with no key; write each as key=value"],
  [/cycle detected/, () => "two kustomizations list each other; remove one from the other's resources"],
];

function describeFailure(command: string, stderr: string): string {
  for (const [pattern, describe] of CAUSES) {
    const match = pattern.exec(stderr);
    if (match) return `cannot be built: ${describe(...match.slice(1).map((part) => part ?? ""))}`;
  }
  return `cannot be built; to see why, run ${command}. Its message is not repeated here, since it may quote a Secret`;
}

async function run(program: string, args: string[]): Promise<{ failed: boolean; stdout: Buffer; stderr: Buffer }> {
  // It reads files that anyone may have proposed, and has no use for the pipeline's token.
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("FLEETROLL_")));
  const child = spawn(program, args, { env, stdio: ["ignore", "pipe", "pipe"] });
  const [[code], stdout, stderr] = await Promise.all([
    once(child, "close"),
    readAtMost(child.stdout, MAX_FILE_BYTES),
    readAtMost(child.stderr, MAX_FILE_BYTES),
  ]).finally(() => child.kill("SIGKILL"));
  return { failed: code !== 0, stdout, stderr };
}

/** Returns the output, and the command that prints it again. Throws `Unreadable`. */
export async function buildKustomization(folder: string): Promise<{ command: string; text: string }> {
  for (const [program, verb] of BUILDERS) {
    const command = `${program} ${verb} ${folder}`;
    // Made absolute, so that it is taken neither for a flag nor for a repository.
    const result = await run(program, [verb, resolve(folder)]).catch((error: unknown) => {
      if (errorCode(error) === "ENOENT") return undefined;
      if (error instanceof TooLarge) {
        throw new Unreadable(`builds to more than the limit of ${formatLimit(MAX_FILE_BYTES)}; split it in two -k`);
      }
      throw new Unreadable(`${program} cannot be run (${errorCode(error)}); check the one in PATH`);
    });
    if (result?.failed) throw new Unreadable(describeFailure(command, result.stderr.toString()));
    if (result) return { command, text: result.stdout.toString() };
  }
  throw new Unreadable(
    "-k needs kustomize or kubectl, and neither is in PATH; install one, or build it elsewhere and pipe that to -f -",
  );
}
