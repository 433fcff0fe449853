// A message names the Upgrade in its commands, and such a command acts on whichever rollout is the newest when it is
// typed. A stored message can outlive its rollout, so the rollout is added only when the message is handed out.

/** A command that steers a rollout, with its Upgrade and any cluster, node or stage. */
const STEERING =
  /fleetroll (?:abort|approve|expedite|pause|resume|retry|rollback|skip) \w(?:[\w.-]*\w)?(?: --stage)?(?: (?:[a-z\d]|CLUSTER)(?:[\w./-]*\w)?)?( --rollout [\w.-]*\w)?/g;

/** Its commands are then refused once `rollout` is no longer the newest. */
export function pinCommands(message: string, rollout: string): string {
  return message.replaceAll(STEERING, (command, pin) => (pin ? command : `${command} --rollout ${rollout}`));
}

/** For a rollout that no command can reach any more. It leaves out each sentence that has one. */
export function withoutCommands(message: string, rollout: string): string {
  const sentences = message.split(/(?<=[.?]) (?=[A-Z])/);
  return sentences.filter((each) => each.search(STEERING) < 0).join(" ") || pinCommands(message, rollout);
}
