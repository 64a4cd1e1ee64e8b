def test_pause_and_resume_take_several_flows_and_globs(world):
    for id in ("pr-a", "pr-b", "pr-c", "digest"):
        world.flow(id, command="true")
    assert "did you mean digest" in world.cli("pause", "pr-a", "digets", status=1).stderr
    assert "no flow matches 'x*'" in world.cli("pause", "pr-a", "x*", status=1).stderr
    assert world.cli("resume", "pr-*").stdout == "No flow that matches is paused.\n"
    assert world.cli("pause", "pr-c").stdout == "Paused pr-c.\n"
    # A glob must not put an end to a pause that had none.
    [done] = world.lines("pause", "digest", "pr-*", "pr-a", "--until", "2h")
    assert done["paused"] == ["digest", "pr-a", "pr-b"] and done["passed_over"] == ["pr-c"]
    assert world.cli("pause", "pr-[c]").stdout.startswith("Passed over pr-c: paused already")
    assert world.cli("resume", "pr-[ac]").stdout == "Resumed pr-a, pr-c.\n"
    assert world.cli("resume", "pr-a", "pr-b").stdout == "Resumed pr-b. pr-a was not paused.\n"
    assert world.lines("resume", "*") == [{"resumed": ["digest"]}]
    world.cli("pause", status=2)
    world.cli("resume", "digest", "--all", status=2)


def test_a_flow_that_refuses_does_not_stop_the_others(world):
    world.flow("bad", command="false", safety={"max_failures": 1})
    world.flow("good", command="true")
    world.start()
    world.cli("run", "bad", "--wait", status=1)
    done = world.cli("pause", "bad", "good", "--until", "1h", status=1)
    assert done.stdout.startswith("Paused good until") and "circuit breaker" in done.stderr
    [row] = world.lines("history", "bad")
    assert world.lines("resume", row["run"], "g*") == [{"resumed": ["bad", "good"]}]
