import { LOADED_KINDS } from "../../cli/input/json-schemas.ts";
import { PIPELINE, pipelineDiagram } from "../../functions/pipeline.ts";
import { OPERATIONS } from "../../shared/model/api/operations.ts";
import { IGNORABLE, REASONS } from "../../shared/model/reasons.ts";
import { commandsPage } from "./commands.ts";
import { describeFields } from "./fields.ts";
import { code, fenced, list, page, wrap } from "./markdown.ts";
import { REASON_GROUPS, REASON_HELP } from "./reasons.ts";

const INTRODUCTIONS: Record<string, string[]> = {
  Upgrade: [
    `An Upgrade says what to install, on which clusters, and when. [Rollouts](rollouts.md) has the rules behind these
    fields, and [Built-in upgrades](built-in-upgrades.md) those behind \`kubernetes\`.`,
    "`metadata.name` has at most 63 characters. A duration is written like `90s`, `1h30m` or `2d`.",
  ],
  Cluster: [
    `A Cluster holds one cluster's labels and calendar. \`import\` gives it its credential and \`apply\` its settings, in
    either order. Until it is imported it is \`NotImported\`, and counts in no stage.`,
    `\`metadata.labels\`, if given, replace all of its labels except \`fleetroll/name\`. \`spec\` is replaced whole, so a
    document that leaves out \`paused\` ends the pause. \`apply\` warns of what is lost.`,
  ],
  Calendar: [
    `A Calendar gives windows and freezes to the clusters that it selects. It binds every Upgrade on them, and every
    \`run\`. [Rollouts](rollouts.md#windows-and-freezes) has the rules behind these fields.`,
  ],
  Plan: [
    `A Plan says what to run on a node, and on which nodes, in the format of Rancher's system-upgrade-controller.
    [How Plans run](running-plans.md) has the rules behind these fields, and the annotations.`,
    `\`metadata.name\` has at most 63 characters, because it becomes part of a node label. \`metadata.namespace\` is where
    the Jobs run, and defaults to \`system-upgrade\`. Two Plans cannot share a name, even in different namespaces. A
    duration is written like \`90s\` or \`1h30m\`, with no unit above \`h\`.`,
  ],
  Secret: [
    `A Secret holds values for [a Plan](running-plans.md#secrets), [a check](../guides/add-checks.md#log-in),
    [a hook](hooks.md) or
    [a notification](../guides/send-notifications.md). It is stored encrypted. \`metadata.namespace\` defaults to
    \`system-upgrade\`.`,
    "Output shows each value as `(hidden)`. A Secret with that in `data` is refused, so it cannot replace the real one.",
  ],
};

function fieldsPage({ kind, apiVersion, schema }: (typeof LOADED_KINDS)[number]): string {
  return page(kind, "the schemas in shared/model", [
    fenced("text", `apiVersion: ${apiVersion}\nkind: ${kind}`),
    ...(INTRODUCTIONS[kind] ?? []).map((paragraph) => wrap(paragraph)),
    ...describeFields(schema),
  ]);
}

function reasonsPage(): string {
  const sections = REASONS.flatMap((reason) => {
    const { meaning, remedy } = REASON_HELP[reason];
    const ignorable = IGNORABLE.some((each) => each === reason);
    return [
      REASON_GROUPS[reason] ? `## ${REASON_GROUPS[reason]}` : "",
      `### ${reason}`,
      wrap(
        `${meaning}${ignorable ? " As a preflight blocker, it [can be ignored](preflight.md#ignoring-a-blocker)." : ""}`,
      ),
      wrap(`**What to do:** ${remedy}`),
    ];
  });
  return page("Reasons", "scripts/docs/reasons.ts", [
    wrap(`Whatever waits, has failed or was skipped has one of these codes, and a message that names the object at
      fault. \`fleetroll explain CLUSTER[/NODE]\` shows both. Scripts can rely on the codes; messages may be reworded.`),
    wrap(`A wait ends by itself once its cause is gone. After a failure, remove the cause and then
      [retry or skip](../guides/fix-a-stuck-rollout.md). No other node of a cluster starts while one has failed.`),
    ...sections,
  ]);
}

/** Replaces what is between the page's two markers. */
function withPipeline(architecture: string): string {
  const handlers = list(Object.entries(PIPELINE).map(([name, { job }]) => `**${code(name)}**: ${job}.`));
  const generated = ["", fenced("mermaid", pipelineDiagram()), handlers, ""].join("\n\n");
  return architecture.replace(/(?<=<!-- Generated .*-->)[\s\S]*(?=<!-- End of generated)/, () => generated);
}

function routesPage(): string {
  const routes = Object.values(OPERATIONS);
  const sections = [...new Set(routes.map(({ role }) => role))].flatMap((role) => [
    `## ${role}`,
    list(
      routes
        .filter((route) => route.role === role)
        .map(({ method, path, summary }) => `${code(`${method} ${path}`)}: ${summary}.`),
    ),
  ]);
  return page("Routes", "shared/model/api/operations.ts", [
    wrap(`These are the routes of [the HTTP API](http-api.md), by the lowest role that may call each. \`/openapi.json\`
      has their fields.`),
    ...sections,
  ]);
}

/** The pages that are made wholly or partly from the code, by their paths in the repository. */
export function generatePages(read: (path: string) => string): Record<string, string> {
  return {
    "docs/reference/commands.md": commandsPage(),
    ...Object.fromEntries(
      LOADED_KINDS.map((each) => [`docs/reference/${each.kind.toLowerCase()}.md`, fieldsPage(each)]),
    ),
    "docs/reference/reasons.md": reasonsPage(),
    "docs/reference/routes.md": routesPage(),
    "docs/concepts/architecture.md": withPipeline(read("docs/concepts/architecture.md")),
  };
}
