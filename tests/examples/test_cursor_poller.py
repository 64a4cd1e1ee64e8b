"""A poller on a gate and a cursor, with no items, and the real Claude Code on the mock API."""

import json
import re

from tests.support.mock_api import read_named_file

NEXT_TICKET = 'n=$((${FSMCRON_CURSOR:-0} + 1)); grep "^ticket-$n" ~/tickets || exit 1; '
NEXT_TICKET += 'echo $n > "$FSMCRON_CURSOR_FILE"'


def test_it_takes_one_ticket_a_slot_in_order_and_offers_a_failed_one_again(world, agents):
    def model(messages):
        ticket = re.search(r"ticket-\d", json.dumps(messages))
        return {"text": ticket[0]} if ticket else read_named_file(messages, "gate-output")

    agents.api.model = model
    agents.write("tickets", "ticket-1\nticket-2\n")
    agents.flow(
        "poll",
        preflight={"command": NEXT_TICKET},
        prompt="Triage the ticket in {{gate_output_file}}",
        verify="test -e ~/tried || ! touch ~/tried",
    )
    rows = [world.run("poll") for _ in range(4)]
    assert [(row.get("answer"), row.get("reason")) for row in rows] == [
        ("ticket-1", "verify"),
        ("ticket-1", None),
        ("ticket-2", None),
        (None, "preflight"),
    ]
    assert world.cli("cursor", "poll").stdout == "2\n"
    world.cli("replay", "--verify")
