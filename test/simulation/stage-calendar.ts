import { isoTime, SECOND } from "../../shared/time/clock.ts";
import type { Dice } from "./dice.ts";

// Every run starts on Monday 4 January 2027, at noon in UTC.

/** One that closes in the first minute or so, and mostly another that opens soon after. */
export function windowsOf(dice: Dice): object[] {
  const closing = { start: "11:00", duration: `${3600 + dice.between(0, 70)}s`, timeZone: "UTC" };
  const opening = dice.pick([
    { start: "12:02", duration: "6h", timeZone: "UTC" },
    { days: ["mon"], start: "13:03", duration: "6h", timeZone: "Europe/Berlin" },
    { days: ["sat"], start: "22:00", duration: "6h" },
  ]);
  return [closing, opening];
}

export function freezeFrom(dice: Dice, now: number): object {
  const from = now + dice.between(0, 40) * SECOND;
  return { name: "sales", from: isoTime(from), to: isoTime(from + dice.between(5, 150) * SECOND) };
}

export function scheduleOf(dice: Dice, mayRepeat: boolean): object {
  if (dice.chance(0.3)) return { at: dice.pick(["2027-01-04T12:00:20Z", "2027-01-04T12:01:00Z"]) };
  return { cron: dice.pick(["1 12 * * *", "1,3 12 * * *", "0 2 * * sat"]), repeat: mayRepeat && dice.chance(0.6) };
}
