import { lookedAtAgain, woken } from "../../shared/engine/rollout/enrolment.ts";
import { inParallel } from "../../shared/model/in-parallel.ts";
import type { Member, Standing } from "../../shared/model/records/cluster-rollout.ts";
import type { Rollout } from "../../shared/model/records/rollout.ts";
import { changeMember, readMembers } from "../../shared/state/cluster-rollouts.ts";
import type { State } from "../../shared/state/transaction.ts";

// Looks at clusters that a rollout asks for out of their turn.

const AT_ONCE = 100;

async function sendAll(
  state: State,
  rollout: Rollout,
  which: { standing: Standing; stage?: string },
  change: (member: Member) => Member,
): Promise<void> {
  const { members } = await readMembers(state.table, rollout, { ...which, limit: Number.POSITIVE_INFINITY });
  await inParallel(members, AT_ONCE, (listed) =>
    changeMember(state, listed, (member) => (member.standing === which.standing ? change(member) : undefined)),
  );
}

/** Each counts as finished again only once it has answered, with no new node, and has passed the checks. */
export function sendForLastLook(state: State, rollout: Rollout, stage: string): Promise<void> {
  return sendAll(state, rollout, { standing: "succeeded", stage }, (member) =>
    lookedAtAgain(member, state.clock.now()),
  );
}

export function sendForSurvey(state: State, rollout: Rollout): Promise<void> {
  return sendAll(state, rollout, { standing: "waiting" }, (member) =>
    woken({ ...member, replan: true, survey: true }, state.clock.now(), "looking"),
  );
}
