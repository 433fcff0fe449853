// The calendar by brute force: it reads the clocks from Intl at every half hour, and shares no code with the product.
export const STEP = 1_800_000;

const formats = new Map();
const readings = new Map();

export function clockAt(timeZone, time) {
  const key = `${timeZone} ${time}`;
  if (!readings.has(key)) {
    if (!formats.has(timeZone)) {
      formats.set(timeZone, new Intl.DateTimeFormat("sv", { timeZone, dateStyle: "short", timeStyle: "medium" }));
    }
    const [date, clock] = formats.get(timeZone).format(time).split(" ");
    readings.set(key, { date, clock, weekday: `${new Date(date).getUTCDay()}` });
  }
  return readings.get(key);
}

/** Whether `time` is the step at which the clocks first show `start` or later on a day. */
export function firstReaches(zone, time, start) {
  const { date, clock } = clockAt(zone, time);
  if (clock < start) return false;
  return [1, 2, 3].map((n) => clockAt(zone, time - n * STEP)).every((was) => was.date !== date || was.clock < start);
}

function inWindow({ days, start, duration, timeZone }, clusterZone, time) {
  const zone = timeZone ?? clusterZone;
  for (let began = time; began > time - Number.parseFloat(duration) * 3_600_000; began -= STEP) {
    if (firstReaches(zone, began, start) && (!days || days.includes(clockAt(zone, began).weekday))) return true;
  }
  return false;
}

function inPlanWindow({ days = [], startTime, endTime, timeZone = "UTC" }, time) {
  const { weekday, clock } = clockAt(timeZone, time);
  const [begun, unfinished] = [clock >= startTime, clock <= endTime];
  return days.includes(weekday) && (startTime <= endTime ? begun && unfinished : begun || unfinished);
}

function inFreeze({ from, to, timeZone }, clusterZone, time) {
  const inInstants = from.includes("T") && Date.parse(from) <= time && time < Date.parse(to);
  if (inInstants || ![from, to].every((edge) => ["", "T00:00:00.000Z"].includes(edge.slice(10)))) return inInstants;
  const { date } = clockAt(timeZone ?? clusterZone, time);
  return from.slice(0, 10) <= date && date <= to.slice(0, 10);
}

export function verdictAt({ cluster, upgrade, planWindow }, time) {
  const zone = cluster.timeZone ?? "UTC";
  const lifted = upgrade.override && time < Date.parse(upgrade.override.until) ? upgrade.override : {};
  const freezes = [...(cluster.freezes ?? []), ...(upgrade.freezes ?? [])];
  if (freezes.some((freeze) => !lifted.freezes?.includes(freeze.name) && inFreeze(freeze, zone, time))) return "Frozen";
  if (lifted.windows) return "open";
  const allowed =
    [cluster, upgrade].every(({ windows }) => !windows?.length || windows.some((each) => inWindow(each, zone, time))) &&
    (!planWindow || inPlanWindow(planWindow, time));
  return allowed ? "open" : "OutsideWindow";
}
