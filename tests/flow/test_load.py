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
from fsmcron.flow.load import flow_from_values, load_config, load_flow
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
        (f"```json\n{CLEAN}```\n", "keep only the JSON between the lines of ```"),
        (f"Here it is:\n\n```\n{CLEAN}```\n", "it is Markdown"),
        ('{"command": ""}', "command: it is empty"),
        ("command: x\n", "looks like YAML"),
        (TOML, "looks like TOML"),
        ('{\xa0"command": "x"}', "invisible character here, U+00A0"),
        ('{"prompt": "one\ntwo"}', r"write a line break as \n"),
        ('{"command": "x", "failure_patterns": ["\\d"]}', "backslash in a string twice"),
        ('{"command": "x", "interactive": True}', "true, false and null"),
        ('{"command": "x", "schedule": "@daily"}', "its fields are cron, every"),
        ('{"command": "x", "on": {"after": "a"}}', "put it in square brackets"),
        ('{"command": "x", "context": {"env": {"PORT": 80}}}', "put it in double quotes"),
        ('{"prompt": "x", "safety": {"max_turns": 1.5}}', "1.5 is not a whole number"),
        ('{"command": "x", "schedule": {"every": "monday"}}', "use cron"),
        ('{"command": "x", "schedule": {"cron": "0 0 4 * * ?"}}', 'write "0 4 * * *"'),
        ('{"command": "x", "failure_patterns": ["(?a)(?u)x"]}', "failure_patterns[0]: not a"),
        ('{"command": "x", "failure_patterns": ["x{99999999999}"]}', "failure_patterns[0]: not a"),
        ('{"command": "x", "safety": {"timeout_seconds": NaN}}', "must be finite"),
        pytest.param("[" * 100_000, "nests deeper than the limit", id="nesting"),
        pytest.param(" " * (limits.FILE_BYTES + 1), "larger than the limit", id="size"),
        pytest.param(json.dumps({"prompt": "x" * (limits.PROMPT_BYTES + 1)}), "limit", id="prompt"),
    ],
)
def test_a_broken_file_gets_its_place_and_cause(tmp_path, content, said):
    file = load(tmp_path, content)
    assert file.flow is None
    assert said in "; ".join(file.problems)


def as_json(**fields):
    return "job.json", json.dumps({"command": "x", **fields})


HUGE = {
    "spaces": (*as_json(schedule={"every": " " * 200_000}), "limited to 1000 characters"),
    "cron list": (*as_json(schedule={"cron": "1," * 500_000 + "1 * * * *"}), "limited to 1000"),
    "zone": (*as_json(schedule={"every": "1h", "timezone": "a/" * 500_000}), "limited to 1000"),
    "key": (*as_json(**{"k" * 1_000_000: 1}), "unknown field"),
    "choice": (*as_json(safety={"tier": "s" * 1_000_000}), "is not one of"),
    "list": (*as_json(on=[{}] * 400_000), "limit of 10000 values"),
    "patterns": (*as_json(failure_patterns=["(a|b)" * 200_000]), "limited to 10000 characters"),
    "number": ("job.json", '{"name": ' + "9" * 1_000_000 + "}", "limited to 18 digits"),
    "hex": ("job.toml", "agent = 0x" + "f" * 100_000, "limited to 18 digits"),
    "dotted key": ("job.toml", "a." * 30_000 + "a = 1", "limit of 32 levels"),
    "quoted key": ("job.toml", "x = {" + '"a" . ' * 30_000 + "a = 1}", "limit of 32 levels"),
    "toml keys": ("job.toml", ("a." * 30 + "a = 1\n") * 9000, "limit of 10000 values"),
    "toml list": ("job.toml", "a = [" + "1," * 1_000_000 + "]", "limit of 10000 values"),
}


@pytest.mark.parametrize("kind", HUGE)
def test_a_huge_value_is_refused_in_a_short_message(tmp_path, kind):
    name, content, said = HUGE[kind]
    [problem] = load(tmp_path, content, name).problems
    assert said in problem and len(problem) <= 1000


@pytest.mark.parametrize("quotes", ['"', "'", '"""', "'''"])
def test_dots_in_a_toml_string_or_comment_are_no_nesting(tmp_path, quotes):
    dots = "A sentence. " * 100
    file = load(tmp_path, f"# {dots}\nprompt = {quotes}{dots}{quotes}\n", "job.toml")
    assert file.flow.prompt == dots


@pytest.mark.parametrize(
    ("name", "content"),
    [as_json(safety={"retries": 100.0}), ("job.toml", 'command = "x"\nsafety.retries = 1e2')],
)
def test_a_whole_number_may_have_a_point(tmp_path, name, content):
    assert repr(load(tmp_path, content, name).flow.safety.retries) == "100"


def test_any_exception_in_loading_is_that_files_problem(tmp_path):
    def failing(flow):
        raise MemoryError

    (tmp_path / "job.json").write_text(CLEAN)
    [file] = Folder(str(tmp_path), failing).scan()
    assert "MemoryError" in file.problems[0]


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


@pytest.mark.parametrize("read", [load_config, read_env_file])
def test_nor_does_a_pipe_or_a_device_in_place_of_settings_or_variables(tmp_path, read):
    os.mkfifo(tmp_path / "pipe")
    for path in (str(tmp_path / "pipe"), "/dev/zero"):
        with pytest.raises(UserError, match="not a regular file"):
            read(path)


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


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"A=1\n\n\n  \nhunter22 oops\n", "line 5: expected NAME=value"),
        (b"\r\n# note\r\n\r\nhunter22\r\n", "line 4: expected NAME=value"),
        (b'A="one\ntwo"\n\nB="hunter22\nC=1\n', "line 4: a quoted value must end with its quote"),
        (b"A=1\n\nB=hunter22\xe9\n", "line 3: the text is not UTF-8"),
        pytest.param(b"A=1\n" * 500_000, "limit of 10000 lines", id="long"),
    ],
)
def test_an_env_files_error_names_the_line_and_no_value(tmp_path, content, said):
    (tmp_path / "env").write_bytes(content)
    with pytest.raises(UserError, match=said) as refusal:
        read_env_file(str(tmp_path / "env"))
    assert "hunter22" not in str(refusal.value)


def check_outcome(file):
    assert not any("cannot be loaded" in problem for problem in file.problems)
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
