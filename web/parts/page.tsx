import type { VNode } from "preact";
import { useEffect } from "preact/hooks";
import { links } from "../shell/route.ts";
import { Message, usePipelineFlag } from "./message.tsx";

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · fleetroll`;
  }, [title]);
}

/** Shown instead of a view that is loading, or cannot be shown. */
export function Placeholder({ problem }: { problem?: string }): VNode {
  if (problem === undefined)
    return (
      <p class="loading quiet" role="status">
        Loading…
      </p>
    );
  return (
    <section class="card empty">
      <h1>This cannot be shown</h1>
      <p role="alert">
        <Message text={problem} />
      </p>
      <a href={links.home}>Go to the rollout</a>
    </section>
  );
}

const STEPS = {
  import: {
    title: "No clusters yet",
    text: "Import one from a kubeconfig. Nothing in it changes until you apply an Upgrade.",
    commands: ["fleetroll import --kubeconfig ~/.kube/config"],
  },
  apply: {
    title: "No Upgrade yet",
    text: "An Upgrade says what to install, where and when. See what one would do, then apply it.",
    commands: ["fleetroll plan -f upgrade.yaml", "fleetroll apply -f upgrade.yaml"],
  },
};

export function GettingStarted({ step }: { step: keyof typeof STEPS }): VNode {
  const { title, text, commands } = STEPS[step];
  const flag = usePipelineFlag();
  useTitle(title);
  return (
    <section class="card empty">
      <h1>{title}</h1>
      <p>{text}</p>
      <pre>{commands.map((command) => `${command} ${flag}`).join("\n")}</pre>
      <p class="quiet">
        A command with <code>--server</code> needs an admin's credentials, such as <code>FLEETROLL_TOKEN</code>. One
        with <code>--home</code> must run on the machine, or in the container, that has that folder. This page notices
        by itself.
      </p>
    </section>
  );
}
