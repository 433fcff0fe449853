import type { VNode } from "preact";
import { stored, useShared } from "../live/shared-value.ts";
import { useCaller } from "./caller.ts";
import { LiveMark } from "./freshness.tsx";
import { links, type Route } from "./route.ts";
import { signOut } from "./sign-in.tsx";

/** Absent while it follows the system's. */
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

export function Header({ view }: { view: Route["view"] }): VNode {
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
      <LiveMark />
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
