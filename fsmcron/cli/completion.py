"""Print a script that completes commands, options, and the ids of flows and runs.

examples:
  eval "$(fsmcron completion bash)"     # in ~/.bashrc
  eval "$(fsmcron completion zsh)"      # in ~/.zshrc, after compinit
  fsmcron completion fish > ~/.config/fish/completions/fsmcron.fish
"""

import argparse
import os
import re
from contextlib import suppress

from fsmcron.agents.vendor import unsupported_settings
from fsmcron.base.errors import UserError
from fsmcron.base.home import Home, is_flow_file
from fsmcron.cli.main import COMMANDS, NAMES, parser_for
from fsmcron.core.state import FlowState
from fsmcron.flow.spec import ID_PATTERN
from fsmcron.log.reader import Log
from fsmcron.views.waiting import waits_for

# Each script passes the words up to the cursor, and gets `candidate TAB description` lines.
# The exit status 3 asks the shell to complete a path.
WANTS_PATH = 3
SCRIPTS = {
    "bash": """\
_fsmcron() {
    local found line
    COMPREPLY=()
    found=$(fsmcron completion bash --words "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
    if [ $? = 3 ]; then compopt -o default 2>/dev/null; fi
    while IFS= read -r line; do
        if [ -n "$line" ]; then COMPREPLY+=("${line%%$'\\t'*}"); fi
    done <<< "$found"
}
complete -F _fsmcron fsmcron""",
    "zsh": """\
#compdef fsmcron
_fsmcron() {
    local -a found
    found=(${(f)"$(fsmcron completion zsh --words "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
    if (( $? == 3 )); then _files; return; fi
    found=("${(@)found/$'\\t'/:}")
    _describe fsmcron found
}
if [[ $funcstack[1] == _fsmcron ]]; then _fsmcron "$@"; else compdef _fsmcron fsmcron; fi""",
    "fish": """\
function __fsmcron
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    fsmcron completion fish --words $words[2..] "$current" 2>/dev/null
    if test $status = 3; __fish_complete_path "$current"; end
end
complete -c fsmcron -f -a '(__fsmcron)'""",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=SCRIPTS)
    parser.add_argument("--words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def run(args: argparse.Namespace, home: Home) -> int:
    if args.words is None:
        print(SCRIPTS[args.shell])
        return 0
    *typed, current = args.words or [""]
    found = _candidates(typed, current, home)
    for word, description in (found or {}).items():
        if word.startswith(current):
            print(f"{word}\t{description}" if description else word)
    return WANTS_PATH if found is None else 0


def _candidates(typed: list[str], current: str, home: Home) -> dict[str, str] | None:
    """None where a path goes."""
    # Bash hands over --home=DIR as three words, and the other shells as one.
    words = [part for word in typed if word != "=" for part in _halves(word)]
    if "--home" in words:
        at = words.index("--home")
        if at == len(words) - 1:
            return None
        home, words = Home(words[at + 1]), words[:at] + words[at + 2 :]
    words = [word for word in words if word != "--json"]
    if words in ([], ["help"]):
        if current.startswith("-"):
            return dict.fromkeys(("--help", "--home", "--version"), "")
        return {name: summary for group in COMMANDS.values() for name, summary in group.items()}
    if words[0] not in NAMES:
        return {}
    actions = [a for a in parser_for(words[0])._actions if a.help != argparse.SUPPRESS]
    action = _action_for(actions, words[1:])
    if not (action and action.option_strings) and (current.startswith("-") or not action):
        return {a.option_strings[-1]: a.help or "" for a in actions if a.option_strings}
    assert action is not None
    if action.choices:
        return dict.fromkeys(map(str, action.choices), "")
    if action.metavar in ("FILE", "DIR"):
        return None
    if action.metavar == "RUN" and action.dest == "flow":
        return _waiting(home, or_flows=bool(current))
    flows = dict.fromkeys(_flow_ids(home), "")
    if action.metavar == "RUN":
        return _runs(home) | ({} if action.option_strings else flows)
    if "FLOW" not in str(action.metavar):
        return {}
    # A run's id stands for its flow too, but is offered only where no flow is meant.
    return flows if any(id.startswith(current) for id in flows) else _runs(home)


def _halves(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("--") else [word]


def _action_for(actions: list[argparse.Action], words: list[str]) -> argparse.Action | None:
    """The argument that the next word would be a value of."""
    options = {name: action for action in actions for name in action.option_strings}
    positionals = [action for action in actions if not action.option_strings]
    awaiting = None
    for word in words:
        if awaiting:
            awaiting = None
        elif word in options:
            awaiting = options[word] if options[word].nargs != 0 else None
        elif positionals and positionals[0].nargs not in ("*", "+"):
            del positionals[0]
    return awaiting or next(iter(positionals), None)


def _flows_in_log(home: Home) -> list[FlowState]:
    with suppress(UserError, OSError):
        return list(Log.open(home).state.flows.values())
    return []


def _waiting(home: Home, *, or_flows: bool) -> dict[str, str]:
    found = {}
    for flow in _flows_in_log(home):
        for slot in (*flow.slots, *flow.undelivered):
            if slot.id in flow.waiting_runs:
                found[slot.id] = f"{flow.id} {waits_for(slot) or 'is under way'}"
                found |= {flow.id: ""} if or_flows else {}
    return found


def _runs(home: Home) -> dict[str, str]:
    """Each flow's latest, and any other that is not settled."""
    flows = _flows_in_log(home)
    return {run: it.id for it in flows for run in (*it.waiting_runs, it.last_run_id) if run}


def _flow_ids(home: Home) -> list[str]:
    """Those in the log, and those in files that no daemon has seen yet."""
    ids = set()
    with suppress(UserError, OSError):
        flows = [flow for flow in _flows_in_log(home) if flow.exists]
        names = set(os.listdir(home.flows))
        ids = {flow.id for flow in flows if flow.job or flow.source in names}
        for name in names - {flow.source for flow in flows}:
            if is_flow_file(name):
                from fsmcron.flow.load import load_flow

                ids.add(load_flow(f"{home.flows}/{name}", unsupported_settings).id or "")
    return sorted(id for id in ids if re.fullmatch(ID_PATTERN, id))
