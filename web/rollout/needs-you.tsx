import type { ComponentChildren, VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { listOf } from "../../shared/text/wording.ts";
import { approve, type Command, retry, skip, skipStage } from "../commands/commands.ts";
import { AvailableCommands, CommandButton } from "../commands/confirmation.tsx";
import { Message } from "../parts/message.tsx";
import { formatCount, formatNumber } from "../parts/status.tsx";
import { links } from "../shell/route.ts";
import { type Cause, type Causes, causesOf, countNeedsYou, type Rollout } from "./rollout.ts";

const NAMES_AT_FIRST = 5;

function Names({ clusters }: { clusters: string[] }): VNode {
  const [all, setAll] = useState(false);
  const more = clusters.length - NAMES_AT_FIRST;
  return (
    <p class="names">
      {clusters.slice(0, all ? undefined : NAMES_AT_FIRST).map((name) => (
        <a key={name} href={links.cluster(name)}>
          {name}
        </a>
      ))}
      {more > 0 && (
        <button type="button" class="link" aria-expanded={all} onClick={() => setAll(!all)}>
          {all ? "fewer" : `and ${formatNumber(more)} more`}
        </button>
      )}
    </p>
  );
}

interface ItemProps {
  phase: "Failed" | "Blocked" | "Paused";
  /** Only if it is not the page's own. */
  upgrade?: string;
  title: string;
  reason?: string;
  message: string | undefined;
  /** The message is that of only one of the clusters. */
  isExample?: boolean;
  clusters?: string[];
  buttons?: ComponentChildren;
}

function Item({ phase, upgrade, title, reason, message, isExample, clusters, buttons }: ItemProps): VNode {
  return (
    <li>
      <span class={`cell ${phase}`} aria-hidden="true" />
      <div>
        <h3>
          {upgrade && <a href={links.upgrade(upgrade)}>{`${upgrade}: `}</a>}
          {title} {reason && <code>{reason}</code>}
        </h3>
        <p>
          {isExample && message && <span class="quiet">For example: </span>}
          <Message text={message} />
        </p>
        {clusters && <Names clusters={clusters} />}
      </div>
      <div class="buttons">{buttons}</div>
    </li>
  );
}

/** `what` ends its title, as in "3 clusters failed". */
type CauseProps = { cause: Cause; what: string } & Pick<ItemProps, "phase" | "upgrade" | "buttons">;

function CauseItem({ cause, what, ...rest }: CauseProps): VNode {
  const { length } = cause.clusters;
  const isExample = length > 1 && what !== "stopped";
  return <Item {...cause} {...rest} isExample={isExample} title={`${formatCount(length, "cluster")} ${what}`} />;
}

function CordonItem({ cordoned, upgrade }: Pick<Causes, "cordoned"> & Pick<ItemProps, "upgrade">): VNode {
  const nodes = cordoned.flatMap(({ cluster, nodes }) => nodes.map((node) => `${cluster}/${node}`));
  return (
    <Item
      phase="Blocked"
      upgrade={upgrade}
      title={`Nodes left cordoned in ${formatCount(cordoned.length, "cluster")}`}
      message={`Nothing is in progress on ${listOf(nodes, NAMES_AT_FIRST)}. Once a node is healthy: kubectl uncordon NODE`}
      clusters={cordoned.map(({ cluster }) => cluster)}
    />
  );
}

/** One Upgrade's lines. Those of another than the page's own say whose they are. */
function Items({ rollout, isOther }: { rollout: Rollout; isOther?: boolean }): VNode {
  const { status, name, commands } = rollout;
  const { approvals, unverified, failedAsWhole, failures, obstacles, cordoned } = useMemo(
    () => causesOf(rollout),
    [rollout],
  );
  const rolloutRef = { ...status, rollout: name };
  const upgrade = isOther ? status.upgrade : undefined;
  const button = (command: Command, primary?: boolean): VNode => (
    <CommandButton
      command={isOther ? { ...command, subject: `${command.subject} of Upgrade ${upgrade}` } : command}
      primary={primary}
    />
  );
  return (
    <AvailableCommands.Provider value={commands}>
      {approvals.map((stage) => (
        <Item
          key={stage.name}
          phase="Paused"
          upgrade={upgrade}
          title={`Stage ${stage.name} waits for approval`}
          message={stage.message}
          buttons={button(approve(status, stage), true)}
        />
      ))}
      {unverified.map(({ name, reason, message }) => (
        <Item
          key={name}
          {...{ upgrade, reason, message }}
          phase="Blocked"
          title={`Stage ${name} holds the next one back`}
          buttons={button(skipStage(status, name))}
        />
      ))}
      {failedAsWhole && (
        <Item
          phase="Failed"
          upgrade={upgrade}
          title="The rollout failed"
          reason={status.reason}
          message={status.message}
        />
      )}
      {failures.map((cause) => {
        const selection = { failedWith: cause.reason, clusters: cause.clusters };
        const buttons = cause.reason && (
          <>
            {button(retry(rolloutRef, selection))} {button(skip(rolloutRef, selection))}
          </>
        );
        return <CauseItem key={cause.reason} {...{ cause, upgrade, buttons }} phase="Failed" what="failed" />;
      })}
      {obstacles.map((cause) => (
        <CauseItem key={`blocked ${cause.reason}`} {...{ cause, upgrade }} phase="Blocked" what="blocked" />
      ))}
      {cordoned.length > 0 && <CordonItem cordoned={cordoned} upgrade={upgrade} />}
    </AvailableCommands.Provider>
  );
}

interface NeedsYouProps {
  rollout: Rollout;
  causes: Causes;
  /** Of the other Upgrades. Undefined until they have been read. */
  others: Rollout[] | undefined;
  /** How many lines all of them have. */
  total: number;
}

export function NeedsYou({ rollout, causes, others, total }: NeedsYouProps): VNode {
  if (total === 0) {
    const waiting = causes.waits.reduce((sum, { clusters }) => sum + clusters.length, 0);
    return (
      <section class="card calm" aria-labelledby="needs-you">
        <h2 id="needs-you">Needs you</h2>
        <p class="quiet">
          {others ? "No approval is open, and no cluster has failed." : "Checking…"}
          {waiting > 0 && ` ${formatCount(waiting, "cluster")} held up: see below.`}
        </p>
      </section>
    );
  }
  const leftOver = !rollout.status.rollout && countNeedsYou(causes) > 0;
  return (
    <section class="card urgent" aria-labelledby="needs-you">
      <h2 id="needs-you">Needs you {leftOver && <span class="quiet">Left by rollout {rollout.name}</span>}</h2>
      <ul class="causes">
        <Items rollout={rollout} />
        {others?.map((other) => (
          <Items key={other.status.upgrade} rollout={other} isOther />
        ))}
      </ul>
    </section>
  );
}

/** `stopped` if the rollout has been paused or has ended, so that a person must restart it. */
export function HeldUp({ causes, stopped }: { causes: Cause[]; stopped: boolean }): VNode | null {
  if (causes.length === 0) return null;
  return (
    <section class="card" aria-labelledby="held-up">
      <h2 id="held-up">
        Held up{" "}
        <span class="quiet">
          {stopped ? "These go on only when the rollout does." : "These go on by themselves once the cause is gone."}
        </span>
      </h2>
      <ul class="causes">
        {causes.map((cause) => (
          <CauseItem key={cause.reason} cause={cause} phase="Blocked" what={stopped ? "stopped" : "blocked"} />
        ))}
      </ul>
    </section>
  );
}

export function OnHold({ cause }: { cause: Cause }): VNode {
  return (
    <section class="card" aria-labelledby="on-hold">
      <h2 id="on-hold">
        On hold <span class="quiet">The rollout goes on without these, and they catch up afterwards.</span>
      </h2>
      <ul class="causes">
        <CauseItem cause={cause} phase="Paused" what="on hold" />
      </ul>
    </section>
  );
}
