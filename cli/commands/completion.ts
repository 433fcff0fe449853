import type { Command, Option } from "commander";
import { UserError } from "../../shared/errors.ts";
import { suggestChoice } from "../../shared/text/suggest.ts";
import { quoted } from "../../shared/text/wording.ts";
import { print } from "../output/print.ts";
import { SHELLS } from "../program.ts";

/** What a shell can offer for a value: these words, or the names of files. */
type Values = readonly string[] | "files";

interface FlagSpec {
  /** With their dashes, the short one first. */
  names: string[];
  summary: string;
  /** Absent when it takes no value. */
  value?: Values;
}

/** What completion needs to know about one command. */
interface CommandSpec {
  /** From `fleetroll` down to its own name. */
  path: string[];
  flags: FlagSpec[];
  commands: { name: string; summary: string }[];
  arguments: Values[];
}

function valuesFor(placeholder: string, choices: string[] = []): Values {
  return /^(file|folder|path)$/.test(placeholder) ? "files" : choices;
}

function describeFlag({ short, long, flags, description, required, argChoices }: Option): FlagSpec {
  return {
    names: [short, long].filter((name) => name !== undefined),
    summary: description.replace(/ \(.*\)$/, ""),
    value: required ? valuesFor(/<(.*)>/.exec(flags)?.[1] ?? "", argChoices) : undefined,
  };
}

/** Describes the command and its subcommands from Commander's own definitions, so that the two cannot differ. */
function describeCommands(command: Command, above: string[] = []): CommandSpec[] {
  const help = command.createHelp();
  const path = [...above, command.name()];
  const below = help.visibleCommands(command);
  const names = command.commands.map((each) => each.name());
  const own: CommandSpec = {
    path,
    flags: [...help.visibleOptions(command), ...help.visibleGlobalOptions(command)].map(describeFlag),
    commands: below.map((each) => ({ name: each.name(), summary: each.description() })),
    arguments: command.registeredArguments.map((each) => valuesFor(each.name(), each.argChoices)),
  };
  const helpCommand: CommandSpec = { path: [...path, "help"], flags: [], commands: [], arguments: [names] };
  return [
    own,
    ...below.flatMap((each) => (command.commands.includes(each) ? describeCommands(each, path) : helpCommand)),
  ];
}

function bashValues(candidates: Values): string {
  return candidates === "files" ? "/" : `"${candidates.join(" ")}"`;
}

function bashCases({ path, flags, commands, arguments: values }: CommandSpec): string[] {
  const answer = (places: string[], candidates: Values): string =>
    `    ${places.map((place) => `"${path.join(" ")}:${place}"`).join(" | ")}) offer=${bashValues(candidates)} ;;`;
  const positions = commands.length > 0 ? [commands.map(({ name }) => name)] : values;
  return [
    answer(
      ["-"],
      flags.flatMap(({ names }) => names),
    ),
    ...flags.flatMap(({ names, value }) => (value ? answer(names, value) : [])),
    ...positions.map((candidates, index) => answer([`${index}`], candidates)),
  ];
}

function bashScript(specs: CommandSpec[]): string {
  return `# Completion of fleetroll for bash. Load it with: eval "$(fleetroll completion bash)"

# Sets offer for COMMAND:PLACE, where the place is a flag, an argument's number, or - for the flags. / means files.
_fleetroll_offer() {
  case $1 in
${specs.flatMap(bashCases).join("\n")}
    *) return 1 ;;
  esac
}

_fleetroll() {
  local line=\${COMP_LINE:0:COMP_POINT} words=() word rest
  # Bash also splits at = and :, so what had no space between it is joined again.
  for word in "\${COMP_WORDS[@]:0:COMP_CWORD+1}"; do
    rest=\${line#"\${line%%[![:space:]]*}"}
    if [[ $rest == "$line" && \${#words[@]} -gt 0 ]]; then words[\${#words[@]} - 1]+=$word; else words+=("$word"); fi
    line=\${rest:\${#word}}
  done

  local command=fleetroll flag="" given=0 offer
  for word in "\${words[@]:1:\${#words[@]}-2}"; do
    if [[ -n $flag ]]; then flag=""
    elif [[ $word == -?* ]]; then _fleetroll_offer "$command:$word" && flag=$word
    elif _fleetroll_offer "$command $word:-"; then command+=" $word"
    else given=$((given + 1))
    fi
  done

  word=\${words[\${#words[@]} - 1]}
  [[ -z $flag && $word == -* ]] && if [[ $word == *=* ]]; then flag=\${word%%=*}; else flag=-; fi
  COMPREPLY=()
  _fleetroll_offer "$command:\${flag:-$given}" || return 0
  if [[ $offer == / ]]; then
    compopt -o default 2>/dev/null
  else
    for word in $offer; do [[ $word == "$2"* ]] && COMPREPLY+=("$word"); done
  fi
  return 0
}

complete -F _fleetroll fleetroll`;
}

function zshQuote(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

function zshAction(candidates: Values): string {
  return candidates === "files" ? "_files" : `(${candidates.join(" ")})`;
}

function zshSpecs({ names, summary, value }: FlagSpec): string[] {
  const explanation = `[${summary.replaceAll(/[[\]\\:$`]/g, "\\$&")}]`;
  return names.map((name) =>
    value ? `*${name}${name.startsWith("--") ? "=" : "+"}${explanation}:value:${zshAction(value)}` : name + explanation,
  );
}

function zshFunction({ path, flags, commands, arguments: values }: CommandSpec): string {
  const name = `_${path.join("_")}`;
  const positions =
    commands.length > 0
      ? [": :->command", "*:: :->rest"]
      : values.map((candidates) => `:value:${zshAction(candidates)}`);
  const call = ["_arguments -C", ...[...flags.flatMap(zshSpecs), ...positions].map(zshQuote)].join(" \\\n    ");
  const start = `${name}() {\n  local curcontext=$curcontext state state_descr line\n  local -A opt_args\n  ${call}`;
  if (commands.length === 0) return `${start}\n}`;
  return `${start} && return
  local -a choices=(
${commands.map((command) => `    ${zshQuote(`${command.name}:${command.summary}`)}`).join("\n")}
  )
  case $state in
    command) _describe command choices ;;
    rest) (( $+functions[${name}_$words[1]] )) && ${name}_$words[1] ;;
  esac
}`;
}

function zshScript(specs: CommandSpec[]): string {
  return `#compdef fleetroll
# Completion of fleetroll for zsh. After compinit, load it with: eval "$(fleetroll completion zsh)"

${specs.map(zshFunction).join("\n\n")}

# From a file in fpath, this text is itself the first call.
if [[ $funcstack[1] == _fleetroll ]]; then _fleetroll "$@"; else compdef _fleetroll fleetroll; fi`;
}

function fishQuote(text: string): string {
  return `'${text.replaceAll(/['\\]/g, "\\$&")}'`;
}

function fishValues(candidates: Values): string {
  return candidates === "files" ? "-F" : `-f -a ${fishQuote(candidates.join(" "))}`;
}

function fishRules({ path, flags, commands, arguments: values }: CommandSpec): string[] {
  const at = (place: string): string => `complete -c fleetroll -n "__fleetroll_at '${path.join(" ")}:${place}'"`;
  return [
    ...flags.map(({ names, summary, value }) => {
      const spellings = names.map((name) => name.replace(/^--/, "l ").replace(/^-/, "s ")).join(" -");
      return `${at("*")} -${spellings}${value ? ` -r ${fishValues(value)}` : ""} -d ${fishQuote(summary)}`;
    }),
    ...commands.map(({ name, summary }) => `${at("0")} -a ${name} -d ${fishQuote(summary)}`),
    ...values.map((candidates, index) => `${at(`${index}`)} ${fishValues(candidates)}`),
  ];
}

function fishFlagsWithValues({ path, flags }: CommandSpec): string {
  const names = flags.flatMap((flag) => (flag.value ? flag.names : []));
  return `        case '${path.join(" ")}'\n            contains -- "$argv[2]" '' ${names.join(" ")}`;
}

function fishScript(specs: CommandSpec[]): string {
  return `# Completion of fleetroll for fish. Load it with: fleetroll completion fish | source

# Whether there is such a command and, if a flag is given too, whether that takes a value there.
function __fleetroll_has
    switch $argv[1]
${specs.map(fishFlagsWithValues).join("\n")}
        case '*'
            false
    end
end

# Whether the cursor is at COMMAND:NUMBER, by the number of arguments before it.
function __fleetroll_at
    set -l command fleetroll
    set -l given 0
    set -l flag ''
    for word in (commandline -opc)[2..-1]
        if test -n "$flag"
            set flag ''
        else if string match -q -- '-*' $word
            __fleetroll_has $command $word; and set flag $word
        else if __fleetroll_has "$command $word"
            set command "$command $word"
        else
            set given (math $given + 1)
        end
    end
    string match -q -- $argv[1] "$command:$given"
end

complete -c fleetroll -e
complete -c fleetroll -f
${specs.flatMap(fishRules).join("\n")}`;
}

const SCRIPTS = { bash: bashScript, zsh: zshScript, fish: fishScript };

export function completion(program: Command, given: string): void {
  const shell = SHELLS.find((name) => name === given);
  if (!shell) throw new UserError(`There is no completion for ${quoted(given)}. ${suggestChoice(given, SHELLS)}`);
  print(SCRIPTS[shell](describeCommands(program)));
}
