import re
import subprocess

import msgspec
import pytest

from fsmcron.cli.main import NAMES
from fsmcron.flow.config import Config
from fsmcron.flow.spec import Flow
from fsmcron.sandbox.outside import OWN_COMMANDS
from tests.support.world import ROOT, require

CONDA_FSMCRON = ROOT / ".tools/conda/bin/fsmcron"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), flags=re.S)


@pytest.mark.parametrize("python", ["this one", "conda-forge"])
def test_the_readmes_commands_work(world, tmux, python):
    if python == "conda-forge":
        require(CONDA_FSMCRON.exists(), "conda-forge's Python (make test uses micromamba)")
        (world.bin / "fsmcron").symlink_to(CONDA_FSMCRON)
    del world.env["FSMCRON_HOME"]
    world.script("claude", "exit 1")  # it must be on PATH; nothing here comes due
    (world.user / "code" / "app").mkdir(parents=True)
    _install, first_steps, with_an_agent = blocks("README.md", "sh")

    def follow(script):
        shell = ["sh", "-ec", script]
        return subprocess.check_output(shell, env=world.env, cwd=world.user, text=True)

    assert "The log is verified." in follow(first_steps)
    assert "a keeper ran the command true" in follow("fsmcron doctor || true")
    world.cli("stop")
    (world.user / ".fsmcron/flows/build-fixer.json").write_text(blocks("README.md", "json")[0])
    assert "0 with problems" in follow(with_an_agent)
    assert sum(flow["job"] for flow in world.lines("status")[0]["flows"]) == 1


def test_the_examples_are_valid_and_get_no_warning(world):
    for number, text in enumerate(blocks("docs/flows.md", "toml")):
        (world.user / f"{number}.toml").write_text(text)
    files = list(world.user.glob("*.toml"))
    assert world.lines("validate", "--portable", *files) == []


@pytest.mark.parametrize("page", ["docs/commands.md", "docs/jobs.md"])
def test_the_commands_that_reach_fsmcron_from_a_sandbox_are_listed(page):
    [listed] = re.findall(r"only (`wakeup`.*?) reach fsmcron", (ROOT / page).read_text(), re.S)
    assert tuple(re.findall(r"\w+(?=`)", listed)) == OWN_COMMANDS


def test_every_command_is_in_the_reference():
    page = (ROOT / "docs/commands.md").read_text()
    assert [name for name in NAMES if not re.search(f"`{name}[ `]", page)] == []


def test_every_field_is_in_the_reference():
    page = (ROOT / "docs/flows.md").read_text()
    schemas = msgspec.json.schema_components([Flow, Config])[1]
    names = {name for kind, s in schemas.items() if kind != "Hook" for name in s["properties"]}
    assert [name for name in names if not re.search(rf'[`."]{re.escape(name)}[`".]', page)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), flags=re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
