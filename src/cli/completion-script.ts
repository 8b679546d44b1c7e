import type { Command, Option } from "commander";

/**
 * The command tree as three tables, each keyed by the words of a command, such as `hubward spokes add`. Every script
 * walks what has been typed through them, and offers files where they offer nothing. None starts Node.
 */
type Table = [key: string, words: string[]][];
interface Tables {
  /** Subcommands, or the choices of the first argument. */
  words: Table;
  flags: Table;
  /** The flags that take a value, as the key's last word, with their choices. */
  values: Table;
}

function tablesOf(command: Command, key = command.name(), inherited: Option[] = []): Tables {
  const help = command.createHelp();
  const options = [...command.options.filter(({ hidden, long }) => long && !hidden), ...inherited];
  const children = help.visibleCommands(command).filter((child) => child.name() !== "help");
  const words = [...children.map((child) => child.name()), ...(command.registeredArguments[0]?.argChoices ?? [])];
  const global = options.filter(({ long }) => long !== "--version");
  const below = children.map((child) => tablesOf(child, `${key} ${child.name()}`, global));
  const own: Tables = {
    words: [[key, words]],
    flags: [[key, [...options.map(({ long = "" }) => long), "--help"]]],
    values: options.filter(({ required }) => required).map((flag) => [`${key} ${flag.long}`, flag.argChoices ?? []]),
  };
  const all = (name: keyof Tables): Table => [own, ...below].flatMap((tables) => tables[name]);
  return { words: all("words"), flags: all("flags"), values: all("values") };
}

/** Functions for bash and zsh, which fail for a key that is not in their table. */
function shellLookups(tables: Tables): string {
  const lookup = ([name, table]: [string, Table]): string => `_hubward_${name}() {
  case $1 in
${table.map(([key, words]) => `    '${key}') echo '${words.join(" ")}' ;;`).join("\n")}
    *) return 1 ;;
  esac
}`;
  return `${Object.entries(tables).map(lookup).join("\n")}
# Takes the word under the cursor, then those before it.
_hubward_offer() {
  local current=$1 key=hubward flag= word
  shift
  for word; do
    if [[ -n $flag ]]; then [[ $word == '=' ]] || flag=
    elif _hubward_values "$key $word" >/dev/null; then flag=$word
    elif _hubward_words "$key $word" >/dev/null; then key="$key $word"
    fi
  done
  if [[ -n $flag ]]; then _hubward_values "$key $flag"
  elif [[ $current == -* ]]; then _hubward_flags "$key"
  else _hubward_words "$key"
  fi
}`;
}

const bash = (tables: Tables): string => `${shellLookups(tables)}
_hubward() {
  local current=\${COMP_WORDS[COMP_CWORD]#=}
  COMPREPLY=($(compgen -W "$(_hubward_offer "$current" "\${COMP_WORDS[@]:1:COMP_CWORD-1}")" -- "$current"))
}
complete -o default -F _hubward hubward`;

const zsh = (tables: Tables): string => `#compdef hubward
${shellLookups(tables)}
_hubward() {
  local -a offered=($(_hubward_offer "$PREFIX" "\${(@)words[2,CURRENT-1]}"))
  if (($#offered)); then compadd -a offered; else _files; fi
}
if [[ $funcstack[1] == _hubward ]]; then _hubward; else compdef _hubward hubward; fi`;

function fish(tables: Tables): string {
  const lookup = ([name, table]: [string, Table]): string => `function __hubward_${name}
  switch $argv[1]
${table.map(([key, words]) => `    case '${key}'; string join \\n -- ${words.join(" ")}`).join("\n")}
    case '*'; return 1
  end
  return 0
end`;
  return `${Object.entries(tables).map(lookup).join("\n")}
function __hubward_offer
  set -l key hubward
  set -l flag
  for word in (commandline -opc)[2..]
    if set -q flag[1]; set flag
    else if __hubward_values "$key $word" >/dev/null; set flag $word
    else if __hubward_words "$key $word" >/dev/null; set key "$key $word"
    end
  end
  if set -q flag[1]; __hubward_values "$key $flag"
  else if string match -q -- '-*' (commandline -ct); __hubward_flags $key
  else; __hubward_words $key
  end
end
complete -c hubward -n '__hubward_offer | string length -q' -f -a '(__hubward_offer)'`;
}

export function completionScript(program: Command, shell: "bash" | "zsh" | "fish"): string {
  return { bash, zsh, fish }[shell](tablesOf(program));
}
