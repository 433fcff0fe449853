export interface CalendarCondition {
  reason: "OutsideWindow" | "Frozen" | "WindowNeverOpens";
  message: string;
}

// `freeze` and `window` are descriptions, such as "the Cluster's window (Sat from 22:00 for 4h, UTC)".

export function frozen(freeze: string, opensAt: string): CalendarCondition {
  return { reason: "Frozen", message: `Blocked by ${freeze}. Nodes can start from ${opensAt}.` };
}

export function outsideWindow(window: string, opensAt: string): CalendarCondition {
  return { reason: "OutsideWindow", message: `Outside ${window}. Nodes can start from ${opensAt}.` };
}

export function windowHasNoDays(window: string): CalendarCondition {
  const message = `No node can start: ${window} never opens. Give it days, or remove it.`;
  return { reason: "WindowNeverOpens", message };
}

export function windowsNeverOverlap(windows: string[]): CalendarCondition {
  const message = `No node can start: ${windows.join(" and ")} are never open together. Change one so that they overlap.`;
  return { reason: "WindowNeverOpens", message };
}

export function windowTooShort(): CalendarCondition {
  const message =
    "Each of its windows closes before a node's upgrade can begin, going by how long nodes have taken to get that far. Make them longer.";
  return { reason: "OutsideWindow", message };
}
