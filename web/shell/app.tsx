import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { messageOf } from "../../shared/errors.ts";
import { type CallerItem, callerSchema } from "../../shared/model/api/replies.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { Caller, call, sessionToken, useCaller } from "../api.ts";
import { ClusterView } from "../cluster/cluster-view.tsx";
import { CommandDialog } from "../commands/confirmation.tsx";
import { FleetView } from "../fleet/fleet-view.tsx";
import { LiveIndicator, StaleBanner } from "../live/poll.tsx";
import { stored, useShared } from "../live/shared-value.ts";
import { Placeholder } from "../parts/page.tsx";
import { Upgrades } from "../rollout/rollout-view.tsx";
import { links, type Route, route } from "./route.ts";
import { SignIn, signOut } from "./sign-in.tsx";

/** Undefined to follow the system's theme. */
const theme = stored("fleetroll-theme");
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

function applyTheme(name: string | undefined): void {
  document.documentElement.style.colorScheme = name ?? "";
}
applyTheme(theme.value);
theme.listen(applyTheme);

function ThemeSwitch(): VNode {
  const system = systemIsDark.matches ? "dark" : "light";
  const other = (useShared(theme) ?? system) === "dark" ? "light" : "dark";
  return (
    <button
      type="button"
      class="plain"
      aria-label={`Use the ${other} theme`}
      onClick={() => theme.set(other === system ? undefined : other)}
    >
      <span class="half-moon" />
    </button>
  );
}

function Header({ view }: { view: Route["view"] }): VNode {
  const { name, role, version } = useCaller();
  return (
    <header class="top">
      <span class="brand" title={`fleetroll ${version}`}>
        fleetroll
      </span>
      <nav aria-label="Views">
        <a href={links.home} aria-current={view === "rollout" ? "page" : undefined}>
          Rollout
        </a>
        <a href={links.fleet()} aria-current={view === "fleet" ? "page" : undefined}>
          Fleet
        </a>
      </nav>
      <LiveIndicator />
      <span class="who quiet">
        {name} · {role}
      </span>
      <ThemeSwitch />
      <button type="button" class="plain" onClick={signOut}>
        Sign out
      </button>
    </header>
  );
}

function viewOf(at: Route): VNode {
  switch (at.view) {
    case "rollout":
      return <Upgrades name={at.upgrade} />;
    case "fleet":
      return <FleetView query={at.query} />;
    case "cluster":
      return <ClusterView name={at.cluster} />;
    case "sign-in":
    case "unknown":
      return <Placeholder problem="There is no such page." />;
  }
}

/** Retries until the server answers. */
function useWhoAmI(): { caller?: CallerItem; problem?: string } {
  const [state, setState] = useState<{ caller?: CallerItem; problem?: string }>({});
  useEffect(() => {
    if (state.caller) return undefined;
    const ask = (): Promise<void> =>
      call("whoAmI", {}, callerSchema).then(
        (caller) => setState({ caller }),
        (error) => setState({ problem: messageOf(error) }),
      );
    const timer = setTimeout(ask, state.problem ? 3 * SECOND : 0);
    return () => clearTimeout(timer);
  }, [state]);
  return state;
}

function SignedIn({ at }: { at: Route }): VNode {
  const { caller, problem } = useWhoAmI();
  const main = useRef<HTMLElement>(null);
  // Reset the scroll position and the focus, as a full page load would.
  useEffect(() => {
    const onNavigate = (): void => {
      scrollTo(0, 0);
      main.current?.focus({ preventScroll: true });
    };
    addEventListener("hashchange", onNavigate);
    return () => removeEventListener("hashchange", onNavigate);
  }, []);
  if (!caller) {
    return (
      <main>
        <Placeholder problem={problem} />
      </main>
    );
  }
  return (
    <Caller.Provider value={caller}>
      <Header view={at.view} />
      <main ref={main} tabIndex={-1}>
        <StaleBanner />
        {viewOf(at)}
        <CommandDialog />
      </main>
    </Caller.Provider>
  );
}

export function App(): VNode {
  const [at, token] = [useShared(route), useShared(sessionToken)];
  if (token === undefined || at.view === "sign-in")
    return <SignIn code={at.view === "sign-in" ? at.code : undefined} />;
  return <SignedIn key={token} at={at} />;
}
