"""`top`, in a real terminal."""

from fsmcron.testing import Simulation
from tests.support.mock_api import bash, script
from tests.support.terminal import Terminal
from tests.support.waiting import lines_in
from tests.support.world import wait_for


def top(world, columns=80, rows=24):
    return Terminal(world, *world.command("top"), columns=columns, rows=rows)


def row_of(terminal, id):
    rows = (line[1:].split() for line in terminal.screen().splitlines())
    return next((words for words in rows if words[:1] == [id]), [])


def test_keys_run_pause_kill_and_explain_at_80_by_24(world):
    world.flow("alpha", command="exit 3", schedule={"cron": "0 0 29 2 *"})
    world.flow("beta", command=r"printf '[bold]as typed[/x]\033]0;title\007\n'; sleep 600")
    world.start()
    terminal = top(world)
    terminal.wait_for("It has not run yet")
    assert row_of(terminal, "alpha")[1:3] == ["idle", "in"]
    terminal.press("r")
    wait_for(lambda: "x" in row_of(terminal, "alpha"), "a failure in the strip")
    terminal.press("w")
    terminal.wait_for("exited with status 3")
    terminal.press("q")
    wait_for(lambda: "Esc closes" not in terminal.screen())
    terminal.press("p")
    wait_for(lambda: "paused" in row_of(terminal, "alpha"))
    terminal.press("p")
    world.wait_for_status("alpha", state="idle")
    terminal.press("Down", "r")
    terminal.wait_for("[bold]as typed[/x]")
    terminal.press("k")
    terminal.wait_for("(y/n)")
    terminal.press("y")
    world.wait_for_row("beta", outcome="killed")
    world.cli("stop")
    terminal.wait_for("the daemon is not running")
    terminal.press("q")
    wait_for(terminal.has_ended)


def test_attach_joins_the_run_and_comes_back(world, tmux):
    world.flow(
        "chat", command="until read line; do :; done; echo $line > ~/heard", interactive=True
    )
    world.start()
    terminal = top(world, 120, 40)
    terminal.wait_for("It has not run yet")
    terminal.press("a")
    terminal.wait_for("chat is not running")
    terminal.press("r")
    wait_for(lambda: "running" in row_of(terminal, "chat"))
    terminal.press("a")
    terminal.wait_for("Ctrl-b d detaches")
    terminal.type("hello\n")
    wait_for(lambda: row_of(terminal, "chat")[-1:] == ["■"], "the view to come back")
    assert (world.user / "heard").read_text() == "hello\n"


def test_any_of_a_thousand_flows_can_be_reached_with_its_outcomes(world):
    world.env["FSMCRON_HOME"] = str(world.root / "large")
    with Simulation(keep=world.root / "large") as sim:
        sim.add_flow({"id": "zebra", "schedule": {"every": "1h"}, "prompt": "hello"})
        sim.script_runs("zebra", {}, {"exit": 1}, {})
        for number in range(1000):
            sim.add_flow({"id": f"flow-{number}", "command": "true"})
        sim.advance("190m")
    terminal = top(world)
    terminal.wait_for("1 of 1001")
    terminal.press("End")
    wait_for(lambda: "■x■" in row_of(terminal, "zebra"))
    terminal.type("/w-512\r")
    terminal.wait_for("▌flow-512")
    terminal.press("Escape")
    terminal.wait_for("of 1001")
    assert "▌flow-512" in terminal.screen()


def test_an_empty_home_and_a_tiny_terminal_do_no_harm_and_a_pipe_is_refused(world):
    assert "needs a terminal" in world.cli("top", status=1).stderr
    terminal = top(world)
    terminal.wait_for("fsmcron init")
    terminal.press("r", "p", "k", "a", "w", "Down", "End")
    world.cli("init")
    terminal.tmux("resize-window", "-x", "12", "-y", "4")
    terminal.wait_for("fsmcron")
    terminal.tmux("resize-window", "-x", "80", "-y", "24")
    terminal.wait_for("▌hello")


def test_a_real_agents_run_shows_as_a_transcript_while_live_and_then_its_spend(world, agents):
    prompt = script(bash("echo looking"), {"text": "All is well.", "after": "seen"})
    agents.flow("ask", prompt=prompt, safety={"tier": "standard"})
    world.start()
    world.cli("run", "ask")
    terminal = top(world, 120, 40)
    terminal.wait_for("Bash(echo looking)")
    agents.api.release("seen")
    terminal.wait_for("All is well.")
    wait_for(lambda: row_of(terminal, "ask")[-1].startswith("$"), "its cost")


def test_the_keys_act_on_the_run_that_is_shown_where_a_flow_has_several(world, tmux):
    items = {"command": "printf '[red]one\\ntwo\\n'", "parallel": 2}
    command = (
        'echo "on $FSMCRON_ITEM_KEY"; read line; echo "$FSMCRON_ITEM_KEY" > ~/heard; read line'
    )
    world.flow("job", command=command, items=items, interactive=True)
    world.start()
    world.cli("run", "job")
    world.wait_for_row("job", item="two", outcome="running")
    terminal = top(world, 120, 40)
    terminal.wait_for("([red]one) · live · run 1 of 2")
    terminal.press("n")
    terminal.wait_for("run 2 of 2")
    terminal.press("a")
    terminal.wait_for("Ctrl-b d detaches")
    terminal.type("hello\n")
    wait_for(lambda: lines_in(world, "heard") == ["two"])
    terminal.press("C-b", "d")
    terminal.wait_for("run 2 of 2")
    terminal.press("k")
    terminal.wait_for("(two) of job? (y/n)")
    terminal.press("y")
    world.wait_for_row("job", item="two", outcome="killed")
    assert world.status("job")["items"] == {"running": 1, "set_aside": 1}
