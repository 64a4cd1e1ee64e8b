import json
from types import SimpleNamespace

import pytest

from fsmcron.agents.prompt import prompt_of
from fsmcron.agents.vendor import unsupported_settings
from fsmcron.flow.folder import Folder
from fsmcron.flow.spec import Flow
from fsmcron.flow.warnings import PLACEHOLDERS, find_warnings

FLOW = '{"command": "true", "schedule": {"every": "1h"}}'


def warnings_in(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    loaded = Folder(str(folder), unsupported_settings).scan()
    assert all(file.flow for file in loaded)
    found = find_warnings(loaded, str(folder))
    return {path.removeprefix(f"{folder}/"): " ".join(texts) for path, texts in found.items()}


@pytest.mark.parametrize(
    ("flow", "said"),
    [
        ({"prompt": "Read {{payload}} of {{date}}"}, "gets {{payload}}, {{date}} just as written"),
        ({"prompt": "Read {{ payload_file }}"}, "gets {{ payload_file }} just"),
        ({"prompt": "Read {payload_file}"}, "gets {payload_file} just"),
        ({"prompt_file": "p.md"}, "prompt_file: the agent gets {{today}}"),
        ({"command": "echo\xa0hi"}, "no-break space"),
        ({"command": "make \\ \n  test"}, "is not joined to the next"),
        ({"command": "cat {{payload_file}}"}, "$FSMCRON_PAYLOAD"),
        ({"command": "x", "schedule": {"cron": "*/90 * * * *"}}, 'use every "90m"'),
        ({"command": "x", "failure_patterns": ["[[:digit:]] failed"]}, "no [:classes:]"),
        ({"command": "x", "context": {"env": {"A": "~/hunter22"}}}, "context.env: A has a $ or ~"),
        ({"command": "x", "context": {"env_file": "e.env"}}, "e.env: PATH has a $ or ~"),
    ],
)
def test_what_loads_but_is_likely_a_mistake(tmp_path, flow, said):
    files = {"a.json": flow, "p.md": "It is {{today}}", "e.env": 'PATH="/hunter22:$PATH"'}
    [warning] = warnings_in(tmp_path, files).values()
    assert said in warning and "hunter22" not in warning


def test_other_templates_and_passwords_are_left_alone(tmp_path):
    prompt = "{{payload_file}} ${{ secrets.X }} -t '{{range .}}{{.title}}{{end}}' {{\"a\": 1}}"
    env = {"A": "pa$sword", "B": "$2b$12$abc", "C": "x$(y~/"}
    assert warnings_in(tmp_path, {"a.json": {"prompt": prompt, "context": {"env": env}}}) == {}


@pytest.mark.parametrize("name", PLACEHOLDERS)
def test_each_known_placeholder_is_really_filled_in(name):
    paths = {each: f"/{each}" for each in PLACEHOLDERS}
    task = SimpleNamespace(flow=Flow(prompt="{{" + name + "}}"), review=None, **paths)
    assert prompt_of(task) == f"/{name}"


def test_flows_that_nothing_loads_are_named_and_other_files_are_not(tmp_path):
    meant = {
        "a.yaml": "schedule:\n  cron: 0 9 * * *\nprompt: hi\n",
        "b.json.txt": FLOW,
        "c.jsonc": '{\n// note: this\n"command": "x", "context": {"env": {"A": "", "B": ""}},\n}',
        "d": FLOW,
        "e.json ": FLOW,
        "f.toml.txt": 'command = "x"',
        "team/g.json": FLOW,
        "team/deep/h.toml": 'command = "x"',
    }
    backups = ["a.json~", "a.json.bak", ".a.json.swp", "#a.json#", "a.json.off", "old/a.json"]
    others = dict.fromkeys([*backups, "own/linked.json", "own/prompt.txt"], FLOW) | {
        "own.json": {"prompt_file": "own/prompt.txt"},
        "own/poll.py": 'command = "x"',
        "own/notes.md": "prompt: be brief",
        "own/mcp.json": {"mcpServers": {"x": {"command": "y"}}},
        "own/request.json": {"prompt": "x", "model": "y", "temperature": 1},
        "own/compose.yml": "services:\n  web:\n    command: x\n",
    }
    (tmp_path / "link.json").symlink_to(tmp_path / "own/linked.json")
    found = warnings_in(tmp_path, meant | others)
    assert found.keys() == meant.keys()
    assert "subfolder" in found["team/g.json"] and ".json or .toml" in found["a.yaml"]
