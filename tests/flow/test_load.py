import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsmcron.agents.vendor import unsupported_settings
from fsmcron.base import limits
from fsmcron.base.errors import UserError
from fsmcron.flow.env_file import read_env_file
from fsmcron.flow.folder import Folder, assign_ids
from fsmcron.flow.load import flow_from_values, load_flow
from fsmcron.flow.spec import Flow
from tests.support.fuzz import JSON_VALUES, mutations

CLEAN = '{\n  "name": "Café",\n  "schedule": {"cron": "0 9 * * mon"},\n  "command": "true"\n}\n'
TOML = 'name = "Café"\ncommand = "true"\n[schedule]\ncron = "0 9 * * mon"\n'
FULL = {
    "prompt": "hi",
    "schedule": {"cron": "* * * * *", "timezone": "Europe/Paris", "until": "2030-01-01"},
    "on": [{"after": "a", "outcome": "failed"}, {"files": ["*.txt"]}],
    "preflight": [{"command": ["true"], "skip_when": "x", "timeout_seconds": 3}],
    "failure_patterns": ["^E"],
    "safety": {"tier": "standard", "max_turns": 3, "retries": 1, "timeout_seconds": False},
    "context": {"working_directory": "~", "env": {"A": "b"}, "worktree": {"base": "main"}},
    "notify": {"on": ["failure"], "to": ["desktop"]},
}


def load(tmp_path, content, name="job.json"):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_flow(str(path), unsupported_settings)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("job.json", b"\xef\xbb\xbf" + CLEAN.encode()),
        ("job.json", CLEAN.replace("\n", "\r\n")),
        ("job.json", CLEAN.encode("utf-16")),
        ("job.json", CLEAN.replace("{\n", '{"$schema": "x.json",', 1)),
        ("job.JSON", CLEAN),
        ("job.toml", TOML),
        ("job.toml", b"\xef\xbb\xbf" + TOML.replace("\n", "\r\n").encode()),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_flow(tmp_path, name, content):
    expected = load(tmp_path, CLEAN).flow
    assert expected.name == "Café"
    assert load(tmp_path, content, name).flow == expected


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ('{"command": "x",\n"safety": {"timeout_second": 1}}', "did you mean timeout_seconds?"),
        ('{"command": "x", "cron": "* * * * *"}', "did you mean schedule.cron?"),
        ('{"command": "x",\n}', "remove the comma"),
        ('{\n// note\n"command": "x"}', "line 2, column 1: JSON has no comments"),
        ("{“command”: “x”}", "straight double quotes"),
        ('{"command": "x", "command": "y"}', "command: it is given twice"),
        ('{"command": "x", "prompt": "y"}', "exactly one of prompt"),
        ('{"prompt": "x", "safety": {"tier": "standrad"}}', "did you mean standard?"),
        ('{"prompt": "x", "safety": {"tier": "elevated"}}', "context.working_directory"),
        ('{"command": "x", "safety": {"max_failures": true}}', "false to switch the limit off"),
        ('{"command": "x", "schedule": {"every": "5"}}', "schedule.every: '5' is not a duration"),
        ('{"command": "x", "schedule": {"every": "1h", "timezone": "Europe/Pariss"}}', "Paris?"),
        ('{"command": "x", "failure_patterns": ["("]}', "failure_patterns[0]"),
        ('{"command": "x", "id": "a b"}', "id: use letters"),
        ('{"command": "\\u0000"}', "NUL"),
        ('{"command": "\\ud83d"}', "surrogate"),
        ('{"command": "é"}'.encode("latin-1"), "save the file as UTF-8"),
        ("", "the file is empty"),
        pytest.param("[" * 100_000, "nests deeper than the limit", id="nesting"),
        pytest.param(" " * (limits.FILE_BYTES + 1), "larger than the limit", id="size"),
        pytest.param(json.dumps({"prompt": "x" * (limits.PROMPT_BYTES + 1)}), "limit", id="prompt"),
    ],
)
def test_a_broken_file_gets_its_place_and_cause(tmp_path, content, said):
    file = load(tmp_path, content)
    assert file.flow is None
    assert said in "; ".join(file.problems)


def test_every_problem_is_listed(tmp_path):
    file = load(tmp_path, '{"comand": "x", "interactive": 1, "preflight": [{}]}')
    assert [p.split(":")[0] for p in file.problems] == [
        "comand",
        "interactive",
        "preflight[0].command",
    ]


def test_a_pipe_in_place_of_a_file_does_not_hang_the_reader(tmp_path):
    os.mkfifo(tmp_path / "job.json")
    assert load_flow(str(tmp_path / "job.json"), unsupported_settings).problems == [
        "it is not a regular file"
    ]


def test_a_toml_time_needs_no_quotes(tmp_path):
    file = load(tmp_path, 'command = "x"\nschedule.at = 2027-03-14T09:30:00\n', "job.toml")
    assert file.flow.schedule.at == "2027-03-14T09:30:00"


def test_relative_paths_start_at_the_real_file_and_env_values_stay_out(tmp_path):
    (tmp_path / "mon dépôt").mkdir()
    context = {"working_directory": "app", "env": {"TOKEN": "hunter22"}}
    load(tmp_path / "mon dépôt", json.dumps({"command": "x", "context": context}))
    (tmp_path / "link.json").symlink_to(tmp_path / "mon dépôt" / "job.json")
    file = load_flow(str(tmp_path / "link.json"), unsupported_settings)
    assert file.flow.context.working_directory == str(tmp_path.resolve() / "mon dépôt" / "app")
    assert (file.id, file.flow.context.env, file.env) == ("link", {"TOKEN": ""}, context["env"])


def test_a_copy_that_repeats_an_id_leaves_the_original_alone(tmp_path):
    for name in ("a copy.json", "z.json", ".z.json.swp", "._z.json"):
        load(tmp_path, '{"id": "job", "command": "x"}', name)
    assigned = assign_ids(Folder(str(tmp_path), unsupported_settings).scan(), {"z.json": "job"})
    assert assigned.keys() == {"job", "a_copy"}
    assert assigned["job"][0].path.endswith("z.json") and not assigned["job"][1]
    assert "duplicate of the id in z.json" in assigned["a_copy"][1][0]


def test_too_many_flows_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FLOWS", 1)
    for name in ("a.json", "b.json"):
        load(tmp_path, CLEAN, name)
    with pytest.raises(UserError, match="limit of 1 flows"):
        Folder(str(tmp_path), unsupported_settings).scan()


def test_an_env_file_as_people_write_it(tmp_path):
    path = tmp_path / "env"
    path.write_bytes(b'\xef\xbb\xbf# keys\r\nexport A="x y"\r\n\r\nB=$HOME\r\n')
    assert read_env_file(str(path)) == {"A": "x y", "B": "$HOME"}
    path.write_text("A=1\nhunter22 oops\n")
    with pytest.raises(UserError, match=r"line 2: expected NAME=value$"):
        read_env_file(str(path))


def check_outcome(file):
    assert isinstance(file.flow, Flow) != bool(file.problems)


@given(mutations(FULL) | JSON_VALUES)
def test_any_values_give_a_flow_or_its_problems(value):
    check_outcome(
        flow_from_values(value, "/flows/job.json", "/flows/job.json", unsupported_settings)
    )


@given(st.sampled_from([CLEAN, TOML]), st.integers(0, 80), st.binary(max_size=6), st.integers(0, 3))
def test_any_bytes_give_a_flow_or_its_problems(tmp_path_factory, text, at, junk, dropped):
    data = text.encode()
    name = "job.toml" if text is TOML else "job.json"
    check_outcome(
        load(tmp_path_factory.getbasetemp(), data[:at] + junk + data[at + dropped :], name)
    )
