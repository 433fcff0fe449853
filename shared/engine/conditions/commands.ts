// A message names the Upgrade in its commands, and such a command acts on whichever rollout is the newest when it is
// typed. A stored message can outlive its rollout, so the rollout is added only when the message is handed out.

/**
 * A command that steers a rollout, with its Upgrade and any cluster, node or stage. A message gives it after a colon,
 * which tells it from one in a user's `--reason` or in a log that the message quotes.
 */
const STEERING =
  /(?<=: )fleetroll (?:abort|approve|expedite|pause|resume|retry|rollback|skip) (\w(?:[\w.-]*\w)?)(?: --stage)?(?: (?:[a-z\d]|CLUSTER)(?:[\w./-]*\w)?)?( --rollout [\w.-]*\w)?/g;

function belongsTo(rollout: string, upgrade: string | undefined): boolean {
  return rollout.replace(/-\d+$/, "") === upgrade;
}

/** Its commands to the rollout's Upgrade are then refused once `rollout` is no longer the newest. */
export function pinCommands(message: string, rollout: string): string {
  return message.replaceAll(STEERING, (command: string, upgrade: string, pin: string | undefined) =>
    pin || !belongsTo(rollout, upgrade) ? command : `${command} --rollout ${rollout}`,
  );
}

/** For a rollout that no command can reach any more. It leaves out each sentence that has one. */
export function withoutCommands(message: string, rollout: string): string {
  const steers = (text: string): boolean => [...text.matchAll(STEERING)].some(([, name]) => belongsTo(rollout, name));
  const sentences = message.split(/(?<=[.?]) (?=[A-Z])/);
  return sentences.filter((each) => !steers(each)).join(" ") || pinCommands(message, rollout);
}
