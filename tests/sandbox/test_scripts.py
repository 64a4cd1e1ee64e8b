"""Which scripts a command names."""

import pytest

from fsmcron.sandbox.scripts import named_scripts


@pytest.mark.parametrize(
    ("command", "scripts"),
    [
        ("./check.sh --all other.sh", "/p/check.sh"),
        (["python3", "-u", "-W", "error", "ci.py", "data.py"], "/p/ci.py"),
        ('python3 "$DIR/a b.py" gate', "/flows/a b.py"),
        (
            "A=1 timeout 60 bash -euo pipefail a.sh && bin/b | node c.js > out",
            "/p/a.sh /p/bin/b /p/c.js",
        ),
        ("cd sub && sh -c '. ../env.sh; ./run'", "/p/env.sh /p/sub/run"),
        ("if ./a; then\n  ./b # it's ./c\nfi", "/p/a /p/b"),
        ('test "$(./count)" = 0 2>&1', "/p/count"),
        ("uv run python tools/check.py", "/p/tools/check.py"),
        ("python -m pytest tests/test_a.py; node -e 1; sh $UNKNOWN/a.sh", ""),
        ("sh 'open", ""),
    ],
)
def test_each_program_and_the_first_file_of_an_interpreter(command, scripts):
    found = named_scripts(command, "/p", {"DIR": "/flows", "PATH": "/nowhere"})
    assert " ".join(found) == scripts
