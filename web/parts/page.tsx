import type { ComponentChildren, VNode } from "preact";
import { useEffect } from "preact/hooks";
import { links } from "../shell/route.ts";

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
      <p role="alert">{problem}</p>
      <a href={links.home}>Go to the rollout</a>
    </section>
  );
}

export function Table(props: { class: string; columns: string[]; children: ComponentChildren }): VNode {
  return (
    <div class="scrolls">
      <table class={props.class}>
        <thead>
          <tr>
            {props.columns.map((title) => (
              <th key={title} scope="col">
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>{props.children}</tbody>
      </table>
    </div>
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
  useTitle(title);
  return (
    <section class="card empty">
      <h1>{title}</h1>
      <p>{text}</p>
      <pre>{commands.join("\n")}</pre>
      <p class="quiet">
        On another machine than the pipeline's, first set <code>FLEETROLL_SERVER</code> and an admin's credentials. This
        page notices by itself.
      </p>
    </section>
  );
}
