import { PRESSURES } from "../../model/observations.ts";
import { listOf } from "../../text/wording.ts";
import { type Finding, firstOfEach, type Prospect } from "./finding.ts";

function absentWorkers({ nodes, tasks }: Prospect): Finding[] {
  const waiting = new Set(tasks.filter(({ phase, server }) => phase === "Pending" && !server).map(({ node }) => node));
  const down = nodes.filter(({ name, ready }) => !ready && waiting.has(name)).map(({ name }) => name);
  if (down.length === 0) return [];
  const message = `NotReady, and so left until the others are done: ${listOf(down)}. Bring each back, delete it from the cluster, or skip it.`;
  return [{ effect: "warns", reason: "NodeNotReady", message }];
}

/** Only a full disk makes the upgrade itself fail: it takes no image, and the kubelet evicts the Job's pod. */
export function nodeConditions(prospect: Prospect): Finding[] {
  const changing = firstOfEach(prospect.ahead, ({ node }) => node.name);
  const pressures = PRESSURES.flatMap((pressure): Finding[] => {
    const pressed = changing.filter(({ node }) => node.pressures?.includes(pressure));
    const [first] = pressed;
    if (!first) return [];
    const where = `${pressure} is reported by ${listOf(pressed.map(({ node }) => node.name))}`;
    const found = { reason: "NodePressure", node: first.node.name, task: first.task } as const;
    if (pressure === "DiskPressure") {
      const message = `${where}, where an upgrade may find no room for its image. Free some disk space, or skip the node.`;
      return [{ ...found, effect: "blocks", message }];
    }
    const message = `${where}, where a Job may fail. To see why: kubectl describe node ${first.node.name}`;
    return [{ ...found, effect: "warns", message }];
  });
  return [...pressures, ...absentWorkers(prospect)];
}
