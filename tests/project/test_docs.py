import json
import re
import subprocess
import sys
import typing

import pytest

from fsmcron.cli.main import NAMES
from fsmcron.flow.spec import AlertKind
from fsmcron.sandbox.outside import OWN_COMMANDS
from fsmcron.testing import Simulation
from tests.project.pages import PAGES, blocks, commands_in
from tests.support.world import ROOT, require

CONDA_FSMCRON = ROOT / ".tools/conda/bin/fsmcron"
MOST_WORDS = 17_000
# With which fsmcron marks its own processes.
PRIVATE_VARIABLES = {"FSMCRON_AGENT", "FSMCRON_BROKER", "FSMCRON_DETACHED", "FSMCRON_STEP"}
# The command, at the simulation's time, and as if the simulated daemon were still running.
IN_THE_MORNING = """
import time
from fsmcron.cli import main, report
time.time = lambda: {now}
report.daemon_status = lambda *_: dict(running=True, problems=[])
main.main()
"""


def unnamed(names, *pages):
    """Those that no code span has, alone or as a part of a dotted name."""
    prose = re.sub(r"```.*?```", "", "".join(page.read_text() for page in pages), flags=re.S)
    words = {word for span in re.findall("`(.+?)`", prose) for word in re.split("[. ]", span)}
    return sorted(set(names) - words)


@pytest.mark.parametrize("python", ["this one", "conda-forge"])
def test_the_readmes_commands_work(world, github, python):
    if python == "conda-forge":
        require(CONDA_FSMCRON.exists(), "conda-forge's Python (make test uses micromamba)")
        (world.bin / "fsmcron").symlink_to(CONDA_FSMCRON)
    del world.env["FSMCRON_HOME"]
    world.script("claude", "echo 1.0.0")  # it must seem logged in; no pull request is open
    [flow] = blocks("README.md", "markdown")
    install, with_a_recipe = blocks("README.md", "sh")

    def follow(script):
        shell = ["sh", "-ec", script]
        return subprocess.check_output(shell, env=world.env, cwd=github.checkout, text=True)

    follow(install.text.removeprefix("pipx install .\n"))
    (world.user / flow.path.removeprefix("~/")).write_text(flow.text)
    follow(with_a_recipe.text)
    for id in ("tidy", "review"):
        assert world.wait_for_status(id, state="idle")["next_due"]
    assert "2 files checked, 0 with problems." in follow("fsmcron validate")
    assert "a keeper ran the command true" in follow("fsmcron doctor || true")


def test_the_readmes_report_is_what_such_a_night_prints(world, tmp_path):
    [flow], [console] = blocks("README.md", "markdown"), blocks("README.md", "console")
    (tmp_path / "tidy.md").write_text(flow.text)
    with Simulation("2027-01-04T22:00Z", keep=tmp_path / "home") as sim:
        sim.add_flow(tmp_path / "tidy.md")
        sim.script_runs("tidy", {"cost_usd": 0.42})
        notes = {"prompt": "go", "deliver": {"command": "send"}}
        sim.add_flow({"id": "release-notes", "schedule": {"cron": "0 1 * * *"}} | notes)
        sim.script_runs("release-notes", {"output": "FSMCRON-ASK: Is this release 2.0 or 1.9?"})
        sim.add_flow({"id": "backup", "schedule": {"cron": "0 2 * * *"}, "command": "back-up"})
        sim.script_runs("backup", {"exit": 2, "output": "the disk is full"})
        sim.advance_to("2027-01-05T08:00Z")
        morning = IN_THE_MORNING.format(now=sim.now)
    [(command, shown)] = commands_in(console.text)
    argv = [sys.executable, "-c", morning, *command.split()[1:], "--home", tmp_path / "home"]
    assert subprocess.check_output(argv, env=world.env, text=True) == shown


def test_the_example_flows_are_valid_and_get_no_warning(world):
    suffixes = {"toml": "toml", "json": "json", "markdown": "md"}
    for page in set(PAGES) - {ROOT / "docs/simulation.md"}:
        for number, (language, text, _) in enumerate(blocks(page, *suffixes)):
            name = f"{page.stem}-{number}.{suffixes[language]}"
            (world.user / ("config.json" if "destinations" in text else name)).write_text(text)
    files = list(world.user.iterdir())
    assert len(files) > 15 and world.lines("validate", "--portable", *files) == []


def test_the_commands_that_reach_fsmcron_from_a_sandbox_are_listed():
    page = (ROOT / "docs/jobs.md").read_text()
    [listed] = re.findall(r"only (`wakeup`.*?) reach fsmcron", page, re.S)
    assert tuple(re.findall(r"\w+(?=`)", listed)) == OWN_COMMANDS


def test_every_command_is_in_the_reference():
    assert unnamed(NAMES, ROOT / "docs/commands.md") == []


@pytest.mark.parametrize("name", ["flow", "config"])
def test_every_field_is_in_the_reference(name):
    kinds = json.loads((ROOT / f"schemas/{name}.schema.json").read_text())["$defs"].values()
    assert unnamed({field for kind in kinds for field in kind["properties"]}, *PAGES) == []


def test_every_kind_of_alert_is_in_the_reference():
    assert unnamed(typing.get_args(AlertKind), ROOT / "docs/operating.md") == []


def test_every_variable_is_in_the_reference():
    code = "".join(path.read_text() for path in ROOT.glob("fsmcron/**/*.py"))
    assert unnamed(set(re.findall(r"FSMCRON_[A-Z_]+", code)) - PRIVATE_VARIABLES, *PAGES) == []


def test_the_manual_stays_short():
    words = {page.name: len(page.read_text().split()) for page in PAGES}
    assert sum(words.values()) <= MOST_WORDS, words


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), flags=re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
