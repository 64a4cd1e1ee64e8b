"""Payloads, gate output and cursors, through real processes."""

from tests.support.world import wait_for


def test_payloads_queued_with_the_daemon_down_arrive_whole_as_text(world):
    world.flow("review", command='cat "$FSMCRON_PAYLOAD" >> seen')
    (world.user / "commit").write_text("$(touch oops) `touch oops`")
    world.cli("run", "review", "--queue", "--payload", "commit")
    world.cli("run", "review", "--queue", "--payload", "-", input="made-up-secret\n")
    world.start()
    world.wait_for_row("review", trigger="queue", outcome="succeeded")
    assert (world.user / "seen").read_text() == "$(touch oops) `touch oops`\nmade-up-secret\n"
    assert not (world.user / "oops").exists()
    assert "made-up-secret" not in str(world.events())
    world.cli("replay", "--verify")


def test_a_failed_run_leaves_the_cursor_so_that_no_alert_is_lost(world):
    gate = 'n=$((${FSMCRON_CURSOR:-0} + 1)); echo $n > "$FSMCRON_CURSOR_FILE"; echo alert $n'
    handle = 'cat "$FSMCRON_GATE_OUTPUT" >> "$FSMCRON_STATE_DIR/seen"; [ ! -e broken ]'
    world.flow("poll", preflight={"command": gate}, command=handle)
    assert world.lines("cursor", "poll") == [{"flow": "poll", "cursor": None}]
    world.run("poll")
    (world.user / "broken").touch()
    assert world.run("poll")["outcome"] == "failed"
    assert world.cli("cursor", "poll").stdout == "1\n"
    (world.user / "broken").unlink()
    world.run("poll")
    assert "from '2' to '40'" in world.cli("cursor", "poll", "--set", "40").stdout
    world.run("poll")
    seen = (world.home / "state/poll/seen").read_text()
    assert seen == "alert 1\nalert 2\nalert 2\nalert 41\n"
    assert "did you mean poll" in world.cli("cursor", "pol", status=1).stderr


def test_a_cycle_of_after_triggers_is_refused_on_load(world):
    world.flow("a", command="true", on=[{"after": "b"}])
    world.flow("b", command="true", on=[{"after": "a"}])
    world.start()
    assert "cycle" in wait_for(lambda: world.status("a")["error"])
