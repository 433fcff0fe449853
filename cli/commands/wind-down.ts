import { tryLock } from "../../runtime/embedded/home/lock.ts";
import type { Message } from "../../shared/model/messages.ts";
import { MINUTE } from "../../shared/time/clock.ts";
import { say, warn } from "../output/messages.ts";
import { REAL_WORLD } from "../real-world.ts";
import { isIdle, type Session } from "../session.ts";
import { Follower } from "../watch/follow.ts";
import { workHere } from "../watch/work-here.ts";

const LONGEST_MS = MINUTE;

/**
 * After an order that stops Upgrades from starting anything: if no process runs the home, this one sees to their
 * nodes in progress, so that an interrupted `run` leaves no cordon behind.
 */
export async function windDown(
  session: Session,
  command: string,
  upgrades: string[],
  also?: Message["type"],
): Promise<void> {
  const { api, home } = session;
  if (!home || !isIdle(session)) return;
  const statuses = await Promise.all(upgrades.map((upgrade) => api.status({ upgrade, summary: true })));
  const lock = statuses.some(({ inProgress }) => inProgress > 0) ? tryLock(home.path, command) : undefined;
  if (!lock) return;
  say("Nothing else is working on this home, so this command sees to the nodes in progress.");
  // A channel that has moved must not start a rollout here.
  const wants = (message: Message): boolean =>
    "upgrade" in message &&
    upgrades.includes(message.upgrade) &&
    (message.type !== "resolve-channel" || message.type === also);
  const follower = new Follower();
  const work = workHere(home, REAL_WORLD, follower, wants);
  try {
    const until = ({ inProgress }: { inProgress: number }): boolean => inProgress === 0;
    const { how } = await follower.follow(api, {
      upgrades,
      deadline: Date.now() + LONGEST_MS,
      until,
      beforeLook: () => true,
    });
    // What is deleted cannot be deleted again.
    const remedy = command === "delete" ? "start fleetroll serve" : "give this command again";
    if (how !== "ended") warn(`Some nodes are still in progress, and may be cordoned. To see them through, ${remedy}.`);
    await work.end(how);
  } finally {
    await work.end(undefined);
    lock.release();
  }
}
