import type { VNode } from "preact";
import { useCallback } from "preact/hooks";
import { type Account, explanationSchema } from "../../shared/model/api/views.ts";
import { CallError, type Cluster, call, readCluster, readCommands } from "../api.ts";
import { expedite, hold, retry, skip, unhold } from "../commands/commands.ts";
import { AvailableCommands, CommandButton } from "../commands/confirmation.tsx";
import { usePoll } from "../live/poll.tsx";
import { Relative, Upcoming } from "../live/time.tsx";
import { Health, Labels, LastSeen, Versions } from "../parts/cluster-facts.tsx";
import { Message } from "../parts/message.tsx";
import { Placeholder, useTitle } from "../parts/page.tsx";
import { Badge, Condition, Warnings } from "../parts/status.tsx";
import { links } from "../shell/route.ts";
import { Nodes } from "./nodes.tsx";
import { Timeline } from "./timeline.tsx";

const FINDING_BADGES = {
  blocks: { style: "Failed", text: "Blocks" },
  ignored: { style: "Skipped", text: "Ignored" },
  warns: { style: "Blocked", text: "Warning" },
};

function Preflight({ preflight }: Pick<Account, "preflight">): VNode {
  return (
    <div>
      <h3>Preflight</h3>
      {!preflight && <p class="quiet">It has not run in this rollout.</p>}
      {preflight?.passedAt && (
        <p>
          <span class="badge Succeeded">Passed</span> <Relative at={preflight.passedAt} />
        </p>
      )}
      {preflight?.findings.map(({ effect, reason, message }) => (
        <p key={message}>
          <span class={`badge ${FINDING_BADGES[effect].style}`}>{FINDING_BADGES[effect].text}</span>{" "}
          {reason && <code>{reason}</code>} <Message text={message} />
        </p>
      ))}
    </div>
  );
}

function Window({ window: { open, changesAt }, notes }: Required<Pick<Account, "window" | "notes">>): VNode {
  return (
    <div>
      <h3>Window</h3>
      <p>
        <span class={`badge ${open ? "Succeeded" : "Paused"}`}>{open ? "Open" : "Closed"}</span>{" "}
        {changesAt ? (
          <>
            {open ? "Closes" : "Next opens"} <Upcoming at={changesAt} />
          </>
        ) : open ? (
          "Nodes may start at any time."
        ) : (
          "No opening is in sight."
        )}
      </p>
      {notes.map((note) => (
        <p key={note} class="quiet">
          <Message text={note} />
        </p>
      ))}
    </div>
  );
}

/** `explain` still knows a deleted cluster until its last node has finished, but the list does not. */
function unlessDeleted(error: unknown): undefined {
  if (error instanceof CallError && error.status === 404) return undefined;
  throw error;
}

function Facts({ cluster }: { cluster: Cluster }): VNode {
  const { distribution, version, kubelets, nodes, server, agent } = cluster.status;
  const facts = {
    State: <Health cluster={cluster} />,
    Distribution: distribution ?? "unknown",
    Kubernetes: kubelets ? <Versions cluster={cluster} /> : (version ?? "unknown"),
    Nodes: nodes ?? "unknown",
    "Last seen": <LastSeen cluster={cluster} />,
    "API server": agent ? "Through its agent" : server,
  };
  return (
    <dl class="card facts">
      {Object.entries(facts).map(([term, value]) => (
        <div key={term}>
          <dt>{term}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

function Hold({ cluster: { metadata, status } }: { cluster: Cluster }): VNode | null {
  if (!status.hold) return null;
  const { until, by, reason } = status.hold;
  return (
    <div class="card">
      <div class="spread">
        <p>
          Held until <Upcoming at={until} /> by {by}
          {reason && `: ${reason}`}
        </p>
        <CommandButton command={unhold(metadata.name)} />
      </div>
    </div>
  );
}

/** The waits that an expedited cluster goes ahead in. */
const BEHIND_OTHERS: Account["reason"][] = ["WaitingForStage", "WaitingForSlot", "ApprovalNeeded"];

function UpgradeCard({ account, cluster }: { account: Account; cluster: string }): VNode {
  const { upgrade, rollout, stage, phase, reason, expedited } = account;
  return (
    <section class="card account" aria-label={`Upgrade ${upgrade}`}>
      <div class="spread">
        <h2>
          <a href={links.upgrade(upgrade)}>{upgrade}</a> <Badge phase={phase} />{" "}
          {expedited && <span class="chip">Expedited</span>}{" "}
          <span class="quiet">
            {[rollout && `Rollout ${rollout}`, stage && `stage ${stage}`].filter(Boolean).join(", ")}
          </span>
        </h2>
        {rollout && (
          <div class="buttons">
            <CommandButton command={retry(account, { cluster })} primary />
            {BEHIND_OTHERS.includes(reason) && <CommandButton command={expedite(account, cluster)} />}
            <CommandButton command={skip(account, { cluster })} />
          </div>
        )}
      </div>
      <Condition {...account} />
      <Warnings warnings={account.warnings} />
      {account.nodes.length > 0 && <Timeline account={account} cluster={cluster} />}
      {account.window && (
        <div class="columns">
          <Preflight preflight={account.preflight} />
          <Window window={account.window} notes={account.notes} />
        </div>
      )}
    </section>
  );
}

export function ClusterView({ name }: { name: string }): VNode {
  const { data, problem } = usePoll(
    useCallback(
      () =>
        Promise.all([
          call("explain", { cluster: name }, explanationSchema),
          readCluster(name).catch(unlessDeleted),
          readCommands({ cluster: name }),
        ]),
      [name],
    ),
  );
  useTitle(name);
  if (!data) return <Placeholder problem={problem} />;
  const [explanation, cluster, commands] = data;
  return (
    <AvailableCommands.Provider value={commands}>
      <div class="heading">
        <h1>{name}</h1>
        {cluster && (
          <div class="buttons">
            <Labels cluster={cluster} />
            <CommandButton command={hold(name)} />
          </div>
        )}
      </div>
      <Warnings warnings={explanation.warnings} />
      {cluster && <Hold cluster={cluster} />}
      {cluster && <Facts cluster={cluster} />}
      {explanation.upgrades.length === 0 && (
        <p class="card">
          <Message text={explanation.message} />
        </p>
      )}
      {explanation.upgrades.map((account) => (
        <UpgradeCard key={account.upgrade} account={account} cluster={name} />
      ))}
      {cluster && <Nodes cluster={name} />}
    </AvailableCommands.Provider>
  );
}
