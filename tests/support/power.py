"""Stand-ins for the programs that manage power, so that no test reaches the machine's own."""

# Each notes its pid and arguments, and then lasts as long as the real one would.
NOTE = 'echo "$$ $*" >> "$HOME/../inhibitors"'
CAFFEINATE = f'{NOTE}; while kill -0 "$3"; do sleep 0.1; done'
SYSTEMD_INHIBIT = f'{NOTE}; while [ "${{1#--}}" != "$1" ]; do shift; done; "$@"'
FULL_WAKE, DARK_WAKE = "CPU Graphics Audio Network", "CPU Network"


def set_wake(world, capabilities):
    said = f"Current System Capabilities are: {capabilities} \\nCurrent Power State: 4\\n"
    world.script("pmset", f'test "$*" = "-g systemstate" && printf "{said}"')


def inhibitors(world):
    """The arguments of each that has been started, by its pid."""
    path = world.root / "inhibitors"
    lines = path.read_text().splitlines() if path.exists() else []
    return {int(pid): words for pid, _, words in (line.partition(" ") for line in lines)}


def stand_in_power(world):
    world.script("caffeinate", CAFFEINATE)
    world.script("systemd-inhibit", SYSTEMD_INHIBIT)
    set_wake(world, FULL_WAKE)
