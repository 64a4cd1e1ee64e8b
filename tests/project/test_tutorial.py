"""The tutorial's own blocks, with the real Claude Code, git and gh, on the mocks."""

import json
import subprocess

from tests.project.pages import blocks, commands_in, is_shown_as
from tests.support.mock_api import bash


def model(messages):
    """It does as it is asked, and its answer depends on what its tool really gave back."""
    heard = json.dumps(messages)
    result = heard.partition('"type": "tool_result"')[1]
    if "spelling" in heard:
        fix = bash("sed -i.old s/recieve/receive/ README.md && rm README.md.old")
        return {"text": "Fix a typo in the README"} if result else fix
    if not result:
        return bash("make test")
    return {
        "text": "All 12 tests pass." if "12 passed" in heard else "I am not allowed to run make."
    }


def test_the_tutorial_leads_to_a_pull_request_and_shows_what_is_printed(world, agents, github):
    readme = "# App\n\nTo recieve orders, run it.\n"
    github.commit({"Makefile": "test:\n\t@echo 12 passed\n", "README.md": readme})
    github.git("pull")
    del world.env["FSMCRON_HOME"]
    agents.subscribe()
    agents.api.model = model
    directory = world.user

    # The one `sh` block installs fsmcron, which test_package.py covers.
    for block in blocks("docs/tutorial.md", "console", "markdown"):
        if block.language == "markdown":
            agents.write(block.path.removeprefix("~/"), block.text)
            continue
        for command, shown in commands_in(block.text):
            if command.startswith("cd ~/"):
                directory = world.user / command.removeprefix("cd ~/")
                continue
            output = subprocess.run(
                [*world.prefix, "sh", "-c", command],
                env=world.env,
                cwd=directory,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            ).stdout.replace(str(world.user), "~")
            assert is_shown_as(output, shown), f"$ {command}\n{output}"
            assert not github.pulls or command.split()[1] in ("approve", "report")

    [pull] = github.pulls
    assert pull["title"] == "Fix a typo in the README"
    assert github.show(pull["head"]["ref"], "README.md") == readme.replace("recieve", "receive")


def test_shown_output_must_match_but_for_its_gaps():
    assert is_shown_as("a 1\nb\nc\n", "a ...\n...\nc\n")
    assert not is_shown_as("a 1\nb\nc\n", "a ...\nc\n")
    assert not is_shown_as("a\nb\n", "a\n")
