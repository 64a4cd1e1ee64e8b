"""Command flows that end up waiting for a person."""

# It notes each round, and asks its question until it has been told something.
ASKS = (
    'echo $FSMCRON_ROUND >> ~/rounds; if [ -z "$FSMCRON_FEEDBACK" ]; '
    'then echo "FSMCRON-ASK: red or blue?"; else cat "$FSMCRON_FEEDBACK"; fi'
)
EDITS = (
    "echo $FSMCRON_ROUND >> ~/rounds; echo first > src/app.txt; "
    'if [ -n "$FSMCRON_FEEDBACK" ]; then cp "$FSMCRON_FEEDBACK" src/app.txt; fi; '
    "echo Edited the app"
)
SENDS = 'cat "$FSMCRON_WORKTREE/src/app.txt" >> ~/sent'


def flow_to_approve(world, github, id="fix", env=None, **fields):
    """It edits a worktree, and what is delivered lands in `~/sent`."""
    context = {"working_directory": str(github.checkout), "worktree": True, "env": env or {}}
    usual = {
        "command": EDITS,
        "verify": "cat src/app.txt >> ~/checked",
        "deliver": {"command": SENDS, "approve": True},
    }
    return world.flow(id, context=context, **usual | fields)


def lines_in(world, name):
    path = world.user / name
    return path.read_text().splitlines() if path.exists() else []
