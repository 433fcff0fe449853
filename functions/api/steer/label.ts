import { sameData } from "../../../shared/data/digest.ts";
import { stageOf } from "../../../shared/engine/rollout/assignment.ts";
import { matches } from "../../../shared/engine/selectors.ts";
import { UserError } from "../../../shared/errors.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import type { Input } from "../../../shared/model/api/operations.ts";
import type { Receipt } from "../../../shared/model/api/replies.ts";
import { CLUSTER_NAME_LABEL } from "../../../shared/model/labels.ts";
import { type ClusterRecord, labelsOf } from "../../../shared/model/records/cluster-record.ts";
import { NO_STAGE } from "../../../shared/model/records/cluster-rollout.ts";
import { storedCalendars } from "../../../shared/state/calendars.ts";
import { appliedUpgrades } from "../../../shared/state/rollouts.ts";
import { changeCluster } from "./change-cluster.ts";

/** A label decides a cluster's stage and its freezes, which its author may not have in mind. */
async function labelEffects({ table }: ApiContext, before: ClusterRecord, after: ClusterRecord): Promise<string[]> {
  const ofUpgrades = (await appliedUpgrades(table)).flatMap((upgrade) => {
    const [was, is] = [before, after].map((cluster) => stageOf(upgrade, undefined, cluster));
    const subject = `Upgrade ${upgrade.resource.metadata.name}`;
    if (was === is) return [];
    if (is === undefined) return `${subject} no longer selects it.`;
    return is === NO_STAGE ? `${subject} has no stage for it.` : `It is now in stage ${is} of ${subject}.`;
  });
  const ofCalendars = (await storedCalendars(table)).flatMap(({ metadata, spec }) => {
    const [was, is] = [before, after].map((cluster) => matches(spec.clusters, labelsOf(cluster)));
    return was === is ? [] : `Calendar ${metadata.name} ${is ? "now" : "no longer"} binds it.`;
  });
  return [...ofUpgrades, ...ofCalendars];
}

export function label(context: ApiContext, input: Input<"label">): Promise<Receipt> {
  const { cluster: name, set = {}, remove = [] } = input;
  if ([...Object.keys(set), ...remove].includes(CLUSTER_NAME_LABEL))
    throw new UserError(`The label ${CLUSTER_NAME_LABEL} is always the cluster's name. Leave it out.`);
  const both = remove.find((key) => Object.hasOwn(set, key));
  if (both !== undefined) throw new UserError(`The label ${both} is both set and removed. Keep one of the two.`);
  return changeCluster(context, input, "Labelled", async (cluster) => {
    const labels = Object.fromEntries(
      Object.entries({ ...cluster.labels, ...set }).filter(([key]) => !remove.includes(key)),
    );
    const has = (key: string): boolean => Object.hasOwn(cluster.labels, key);
    const warnings = remove.flatMap((key) => (has(key) ? [] : `Cluster ${name} has no label ${key}.`));
    if (sameData(labels, cluster.labels)) return { message: `The labels of cluster ${name} are unchanged.`, warnings };
    const changes = [
      ...Object.entries(set).flatMap(([key, value]) =>
        cluster.labels[key] === value ? [] : `${key}=${value}${has(key) ? ` (was ${cluster.labels[key]})` : ""}`,
      ),
      ...remove.filter(has).map((key) => `${key} removed (was ${cluster.labels[key]})`),
    ];
    if (cluster.applySet !== undefined) {
      warnings.push(
        `Cluster ${name} is in the set ${cluster.applySet}. If its file has labels, the next apply puts those back, so change them there too.`,
      );
    }
    const after = { ...cluster, labels };
    const message = [
      `Cluster ${name} was labelled: ${changes.join(", ")}.`,
      ...(await labelEffects(context, cluster, after)),
    ];
    return { after, message: message.join(" "), warnings };
  });
}
