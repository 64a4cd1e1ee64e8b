import json

import pytest

from fsmcron.agents.vendor import unsupported_settings
from fsmcron.flow.config import Config
from fsmcron.flow.load import load_flow
from fsmcron.ops.missing_grants import missing_grants

FILES = {
    "app.env": "DB_URL=postgres://made-up\nTOKEN=made-up-token\nPATH=/bin",
    "app/.claude/commands/ship.md": "1. Test it.\n2. Open it with `gh pr create --fill`.",
    "app/ci.py": 'subprocess.run(["gh", "run", "list"]); os.environ["TOKEN"]',
    "app/mvnw": "# or gh run list, with $DB_URL\ntest -f maven.jar || curl -O https://a.example/x",
    ".claude/commands/digest.md": "Sum up the day.",
}
ENV_FILE = {"env_file": "~/app.env"}


@pytest.fixture
def warnings(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    def warnings(flow):
        (path := tmp_path / "a.json").write_text(json.dumps(flow))
        file = load_flow(str(path), unsupported_settings)
        assert file.flow, file.problems
        return list(missing_grants(file, Config()))

    return warnings


def standard(prompt="Tidy up", *, tools=(), verify=None, context=None, sandbox=True):
    return {
        "prompt": prompt,
        "verify": verify,
        "safety": {"tier": "standard", "allowed_tools": tools, "sandbox": sandbox},
        "context": {"working_directory": "~/app"} | (context or {}),
    }


def readonly(prompt="Look", *tools, **context):
    return {"prompt": prompt, "safety": {"allowed_tools": tools}, "context": context}


@pytest.mark.parametrize(
    ("flow", "line"),
    [
        (
            standard(tools=["Bash(gh run:*)", "Bash(ssh db *)"]),
            '"outside": ["gh run *", "ssh db *"]',
        ),
        (standard(tools=["Bash(gh pr *)"], sandbox={"outside": ["gh run *"]}), '["gh pr *"]'),
        (standard(tools=["Bash(gh *)"], sandbox={"network": ["api.github.com"]}), '["gh *"]'),
        (standard("Use gh issue list, then fix one."), '"outside": ["gh issue list *"]'),
        (standard("Run `curl -s https://me:pw@a.example/up`"), '"network": ["a.example"]'),
        (standard("Run docker build .", sandbox={"network": ["*"]}), '["docker build *"]'),
        (standard("Run ssh me@db uptime"), '"outside": ["ssh *"]'),
        (standard("If it is not the code, use gh run rerun"), '["gh run rerun *"]'),
        (standard("Start with git pull.", tools=["Bash(git push *)"]), '["git pull *"]'),
        (standard("/ship now"), '"outside": ["gh pr create *"]'),
        (standard(verify="make && timeout 9 gh pr checks"), '"outside": true'),
        (standard(verify=["curl", "-f", "https://a.example"]), '"network": true'),
        (standard(verify="python3 ci.py"), '"outside": true'),
        (standard(verify='psql "$DB_URL"', context=ENV_FILE), '"pass_env": ["DB_URL"]'),
        (standard("Call it with ${TOKEN}", context=ENV_FILE), '"pass_env": ["TOKEN"]'),
        (readonly("Look", "Edit(notes/**)"), '"working_directory": "~"'),
        (readonly("Look", "Bash(./report.sh *)"), '"working_directory": "~"'),
        (readonly(resume=True), '"working_directory": "~"'),
        (readonly("/ship"), '"working_directory"'),
    ],
)
def test_a_flow_that_needs_more_is_given_the_line_to_add(warnings, flow, line):
    [warning] = warnings(flow)
    assert line in warning and "made-up" not in warning


@pytest.mark.parametrize(
    "flow",
    [
        standard(tools=["Bash(git push origin bot/*)", "Bash(npm *)", "Bash(ghc *)", "WebFetch"]),
        standard(tools=["Bash(gh run view *)"], sandbox={"outside": ["gh run *"]}),
        standard(tools=["Bash(gh *)"], sandbox={"outside": ["gh run view *"]}),
        standard(tools=["Bash(gh *)"], sandbox={"network": ["*"]}, context={"pass_env": ["GH"]}),
        standard("Use gh pr list", tools=["Bash(gh *)"], verify="gh pr list", sandbox=False),
        standard("Fix the ssh docs, the gh-pages job, docker-compose.yml and our curl wrapper."),
        standard("Never run gh pr merge. Don't print $TOKEN.", context=ENV_FILE),
        standard("Start it, then curl -f http://localhost:8000", verify="curl 127.0.0.1:8000"),
        standard("Run curl https://a.example", sandbox={"network": ["a.example"]}),
        standard("Run git fetch, then git log", sandbox={"outside": ["git *"]}),
        standard("Rename TOKEN to KEY", verify="DB_URL=x make $PATH", context=ENV_FILE),
        standard(verify="echo gh pr list; grep curl README; docker --version"),
        standard(verify="./mvnw test", context=ENV_FILE),
        standard(verify="gh pr checks", sandbox={"outside": ["gh pr checks *"]}),
        standard(verify={"command": "gh pr checks $DB_URL", "outside": True}, context=ENV_FILE),
        standard(verify={"command": "curl https://a.example", "network": True}),
        standard(verify="psql $DB_URL", context=ENV_FILE | {"pass_env": ["DB_URL"]}),
        readonly("Use gh run list", "Bash(gh api repos/a/b)", "Read(~/x/**)", "Read(//var/log/*)"),
        readonly("/ship", "Edit(notes/**)", working_directory="~/app", resume=True),
        readonly("/digest"),
        readonly("/tmp is full"),
        {"command": "gh run list", "verify": "curl https://a.example"},
    ],
)
def test_a_flow_that_needs_nothing_more_gets_no_warning(warnings, flow):
    assert warnings(flow) == []


def test_a_setup_is_warned_of_only_where_it_is_confined(warnings):
    setup = {"setup": "curl -O https://a.example/x; docker pull x; psql $DB_URL"}
    program, variable = warnings(standard(context=ENV_FILE) | setup)
    assert program.startswith("setup: docker cannot work") and '"outside": true' in program
    assert variable.startswith("setup: the sandbox withholds DB_URL")
    assert warnings(standard(context=ENV_FILE | {"worktree": True}) | setup) == []


def test_validate_and_doctor_both_point_at_it_and_neither_fails_for_it(world):
    world.script("claude", "exit 1")
    (world.user / "app").mkdir()
    world.flow("a", **standard(tools=["Bash(gh run *)"]))
    [line] = world.lines("validate")
    notes = [row["detail"] for row in world.lines("doctor", status=None) if row["status"] == "note"]
    assert line["warning"] and f"{line['file']}: {line['problem']}" in notes
