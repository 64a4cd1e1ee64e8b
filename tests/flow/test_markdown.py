import subprocess
import sys

import msgspec
import pytest

from fsmcron.agents.vendor import unsupported_settings
from fsmcron.flow.folder import Folder
from fsmcron.flow.load import load_flow
from tests.support.world import wait_for

CLEAN = "---\nschedule:\n  every: 1h\n---\nOne.\n\n---\n\nTwo: é\n"
BOMB = "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 9}]\n" for n in range(9))
OTHERS = {
    "README.md": "# My flows\n\n---\nschedule: whenever\n---\n",
    "rule.md": "---\nA rule, and then prose.\n",
    "slash.md": "---\ndescription: Ship: now\nargument-hint: [a] [b]\nmodel: opus\n---\nShip.",
    "skill.md": "---\nname: pdf\ndescription: Read one\ncontext: fork\n---\nRead.",
    "fork.md": "---\nname: pdf\ncontext: fork\n---\nRead.",
    "note.md": "---\nid: a\ntitle: Plans\ntags: [x]\ndate: 2027-01-01\nschedule: weekly\n---\nHm.",
    "hugo.md": "+++\ntitle = 'Plans'\n+++\nHm.",
    "tagged.md": "---\nname: Plans\ntags: [x]\n---\nHm.",
    "large.md": "x" * 3_000_000,
}


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "a.md"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_flow(str(path), unsupported_settings)

    return load


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        f"\n \n{CLEAN}\n\n",
        CLEAN.replace("---\n", "--- \t\n", 2),
        CLEAN.replace("One", "\n\nOne"),
    ],
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(load, saved):
    clean = load(CLEAN).flow
    assert (clean.id, clean.prompt) == ("a", "One.\n\n---\n\nTwo: é")
    assert load(saved).flow == clean


def test_text_means_what_its_field_takes(load, monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    file = load("""---
id: 2027
name: no
command: [chmod, 0755, 1.10, true, null]
schedule: {at: 2027-03-14, until: 2027-03-15 22:13:00, jitter: yes}
on:
  - after: 007   # a comment
preflight: &gate
  command: true
verify: [*gate]
safety: {timeout_seconds: off, retries: 010, lock: 22:13}
notify:
  # on: [failure]
context:
  working_directory: ~
  env: {A: 1.10, B: off, C: 0755, D: , on: 22:13}
---
""")
    flow = msgspec.json.decode(msgspec.json.encode(file.flow))
    assert file.env == {"A": "1.10", "B": "off", "C": "0755", "D": "", "on": "22:13"}
    assert flow.pop("context")["working_directory"] == "/home/me"
    assert flow == {
        "id": "2027",
        "name": "no",
        "command": ["chmod", "0755", "1.10", "true", "null"],
        "schedule": {"at": "2027-03-14", "until": "2027-03-15 22:13:00", "jitter": True},
        "on": [{"after": "007"}],
        "preflight": {"command": "true"},
        "verify": [{"command": "true"}],
        "safety": {"timeout_seconds": False, "retries": 10, "lock": "22:13"},
    }


@pytest.mark.parametrize(
    ("fields", "line", "cause"),
    [
        ("schedule:\n  cron: */10 * * * *", 5, "as in cron: '*/10 * * * *'"),
        ("schedule:\n  cron: @daily", 5, "as in cron: '@daily'"),
        ("schedule: {cron: 0 9 * * 1,3}", 4, "a comma ends a value"),
        ("schedule:\n  cron: 61 * * * *", 5, "schedule.cron: "),
        ("schedule:\n\tevery: 1h", 5, "use spaces"),
        ("schedule:\n  every: 1h\n jitter: true", 6, "check the indentation"),
        ("schedul:\n  every: 1h", 4, "did you mean schedule"),
        ("on:\n  - after: b\n  - files: [*.py]", 6, "in single quotes"),
        ("on:\n  - after: b\n  - outcome: any", 6, "on[1]: give exactly one"),
        ("verify: gh issue view #12", 4, "drops everything from the # on"),
        ('verify: echo "a # b"', 4, "drops everything from the # on"),
        ("verify: {{item_file}}", 4, "in single quotes"),
        ("verify: {{item_file}} is there", 4, "in single quotes"),
        ("verify: ! grep TODO x", 4, "takes a leading ! for a tag"),
        ("verify: [ -f done ]", 4, "takes a leading [ for a list"),
        ("verify: [ -f done ] && true", 4, "takes a leading [ for a list"),
        ("schedule:\n  every:5m", 5, "put a space after 'every:'"),
        ("schedule:\n  every:5m\n  jitter: true", 5, "put a space after 'every:'"),
        ("schedule:\n  jitter: true\n  every:5m", 6, "put a space after 'every:'"),
        ("schedule: {every:5m}", 4, "put a space after 'every:'"),
        ("verify:\n  command:make", 5, "put a space after 'command:'"),
        ("setup:\n  - cd app\n  - ls", 4, "a list is one program and its arguments"),
        ("preflight:\n  command: [make, make test]", 5, "write | after the colon"),
        ("schedule: {every: 1d, start: tomorrow}", 4, "'tomorrow' is not an ISO time"),
        ("verify: echo a: b", 4, "in single quotes"),
        ('verify: "$HOME/x" now', 4, "more after the closing quote"),
        ('verify: "grep \\d"', 4, "use single quotes"),
        ("verify: 'make\nagent: claude", 4, "never closed"),
        ("verify:\n  make\n  make test", 4, "would join these lines"),
        ('verify: "\\U99999999"', 4, "this escape is no character"),
        ("verify: off", 4, "leave it out"),
        ("verify:", 4, "it has no value"),
        ("verify: a\nverify: b", 5, "given twice, first on line 4"),
        ("verify: a\x07", 4, "U+0007"),
        ('verify: "a\\0"', 4, "it holds a NUL"),
        ("command: ls", 4, "the text from line 6 on is the prompt"),
        ("safety:\n  retries: 1e99", 5, "limited to 18 digits"),
        ("verify: a\nThe prompt, with a rule below.", 5, "put a line of only --- above it"),
    ],
)
def test_a_slip_is_named_with_its_line_and_its_fix(load, fields, line, cause):
    [problem] = load(f"\n---\nname: A\n{fields}\n---\nGo.\n").problems
    assert problem.startswith(f"line {line}: ") and cause in problem


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\n---\nverify: a\nGo.\n", "line 2: the front matter that starts here is never closed"),
        ("---\nverify: a\n---\n\n", "line 3: there is no prompt"),
        ("\n+++\n[schedule]\nevery = '5m'\n+++\nGo.", "line 2: front matter between lines of +++"),
        (b"---\nverify: a\n---\ncaf\xe9", "line 4: the text is not UTF-8"),
        (f"---\nschedule: {{every: 1h}}\nk0: &k0 x\n{BOMB}---\nGo.", "limit of 10000 values"),
        (f"---\nname: &a {'x' * 9000}\nverify: [{'*a, ' * 300}]\n---\nGo.", "limit of 2048 KiB"),
        ("---\non: &a [*a]\n---\nGo.", "limit of 32 levels"),
        (f"---\non: {'[' * 2000}\n---\nGo.", "limit of 32 levels"),
        (CLEAN + "x" * 1_100_000, "line 5: prompt: it is longer than the limit"),
        (CLEAN + "x" * 2_100_000, "limit of 2048 KiB"),
    ],
    ids=range(10),
)
def test_a_file_that_is_cut_short_or_past_a_limit_is_refused(load, content, cause):
    [problem] = load(content).problems
    assert cause in problem


def test_notes_and_prompts_beside_flows_are_not_flows(world):
    world.flow("a", prompt_file="prompt.md")
    flows = world.home / "flows"
    for name, text in (OTHERS | {"prompt.md": CLEAN}).items():
        (flows / name).write_text(text)
    (flows / "latin.md").write_bytes(b"---\ntitle: caf\xe9\n---\n")
    (flows / "folder.md").mkdir()
    for named in ([], sorted(map(str, flows.glob("*.*")))):
        said = world.cli("validate", "--portable", *named).stdout
        assert said == "1 file checked, 0 with problems.\n"
    assert "not a flow" in world.cli("validate", str(flows / "slash.md"), status=1).stdout
    assert ".md" not in world.cli("status").stdout
    (flows / "a.json").write_text('{"prompt_file": "prompt.md",,}')
    found = Folder(str(flows), unsupported_settings).scan()
    assert [file.path for file in found] == [str(flows / "a.json")]


def test_validate_warns_of_markdown_that_was_meant_as_a_flow(world):
    world.flow("a", command="true")
    (world.home / "flows/pasted.md").write_text(f"```markdown\n{CLEAN}```\n")
    (world.home / "flows/b.markdown").write_text(CLEAN)
    said = world.cli("validate").stdout
    assert "pasted.md: warning: it is not a flow" in said and "b.markdown: warning" in said


def test_the_daemon_follows_a_markdown_flow_from_its_first_save_to_rm(world):
    world.start()
    path = world.home / "flows/a.md"
    path.write_text("---\ncommand: echo 1.10\nschedule:\n  cron: 0 9 1 1 *\n---\n")
    world.cli("run", "a", "--wait")
    assert "1.10" in world.cli("logs", "a").stdout
    assert len(world.lines("simulate", str(path), "--start", "2027-06-01", "--for", "365d")) == 1
    path.write_text("---\ncommand: echo\ncontext:\n  working_directory: /not/there\n---\n")
    assert "a.md: line 4: context.working_directory" in world.cli("validate", status=1).stdout
    world.cli("rm", "a")
    assert (world.home / "removed/a.md").exists() and not path.exists()


def test_add_writes_a_prompt_as_markdown_that_reads_back_the_same(world):
    prompt, check = "---\nSay: #1 {{item_file}}", "! grep 'a #b' x\n---\necho: é"
    options = ("--cron", "*/10 * * * *", "--name", "no", "--verify", check, "--timeout", "5m")
    [added] = world.lines("add", "1", f"--prompt={prompt}", *options)
    flow = load_flow(added["file"], unsupported_settings).flow
    assert added["file"].endswith("/1.md")
    assert (flow.id, flow.name, flow.prompt, flow.verify) == ("1", "no", prompt, check)
    assert (flow.schedule.cron, flow.timeout_seconds) == ("*/10 * * * *", 300)


def test_yaml_is_imported_only_for_a_markdown_flow(tmp_path):
    (tmp_path / "README.md").write_text("Hello")
    code = "import sys; from fsmcron.flow.folder import Folder; Folder('.', list).scan()"
    code += "; sys.exit('yaml' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=False).returncode == 0


def test_an_agent_cannot_edit_linked_markdown_whether_or_not_it_is_a_flow_yet(world):
    world.script("claude", "exit 1")
    (app := world.user / "app").mkdir()
    world.flow(
        "a", prompt="Go", safety={"tier": "standard"}, context={"working_directory": str(app)}
    )
    for name, text in (("flow.md", CLEAN), ("note.md", "Hello")):
        (app / name).write_text(text)
        (world.home / "flows" / name).symlink_to(app / name)
    [plan] = world.lines("run", "a", "--dry-run")
    assert {str(app / "flow.md"), str(app / "note.md")} <= set(plan["rights"]["protected"])


def test_a_flow_with_no_opening_fence_is_not_passed_over_among_others(world):
    (world.user / "good.md").write_text("---\nschedule.cron: 0 9 * * *\n---\nSum up.\n")
    (world.user / "open.md").write_text("schedule:\n  cron: 0 9 * * *\n---\nSum up.\n")
    said = world.cli("validate", "--portable", "good.md", "open.md", status=1).stdout
    assert "open.md: warning: it is not a flow" in said and "write cron inside schedule" in said


def test_removing_a_flow_does_not_make_a_flow_of_its_prompt(world):
    world.flow("main", prompt_file="body.md")
    (world.home / "flows/body.md").write_text("---\nschedule: {every: 1h}\n---\nSum up.\n")
    assert "removed/body.md" in world.cli("rm", "main").stdout
    assert world.lines("status")[0]["flows"] == []


def test_a_lone_name_is_a_note_with_a_warning_unless_the_file_was_a_flow(world):
    note, path = "---\nname: Plans\n---\nHm.\n", world.home / "flows/a.md"
    path.write_text(note)
    assert "a.md: warning: it is not a flow" in world.cli("validate").stdout
    assert world.status("a") is None
    path.write_text("---\ncommand: echo\n---\n")
    world.start()
    path.write_text(note)
    assert "has only a name" in wait_for(lambda: world.status("a")["error"])
    world.cli("rm", "a")


def test_markdown_that_cannot_be_read_may_be_a_flow_and_so_is_broken(world):
    (world.home / "flows/a.md").symlink_to(world.user / "moved.md")
    assert f"links to {world.user}/moved.md); it may be a flow" in world.status("a")["error"]
