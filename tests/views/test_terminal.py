import pytest

from fsmcron.views import terminal


@pytest.mark.parametrize(
    ("before", "command", "after"),
    [
        ("Try again: ", """fsmcron items a --retry 'fix(api): it'"'"'s; a.  b'""", ""),
        ("Answer it: ", 'fsmcron reply r3 "..."', ""),
        ("Mend it, and run ", "fsmcron resume dependency-update", ". Then wait."),
        ("Look with ", "fsmcron why dependency-update --at 9:00", "; or do not."),
        ("r4 waits (", "fsmcron diff dependency-update", "): a change"),
    ],
)
def test_a_command_is_never_split(before, command, after):
    lines = terminal.wrapped(before + command + after, 20)
    assert any(command in line for line in lines) and len(lines) > 1
    assert all(len(line) <= 20 for line in lines if command not in line)
    assert " ".join(lines) == before + command + after


def test_wide_characters_take_two_columns_and_accents_none(monkeypatch, capsys):
    assert terminal.wrapped("日本語 日本語 e\u0301e\u0301", 10) == [
        "日本語",
        "日本語 e\u0301e\u0301",
    ]
    monkeypatch.setattr(terminal, "screen_width", lambda: 20)
    rows = [("日本語", "1", "short"), ("abc", "2", "too long to go beside it")]
    terminal.print_table(("KEY", "N", "WHY"), rows)
    assert capsys.readouterr().out.splitlines() == [
        "KEY     N  WHY",
        "日本語  1  short",
        "abc     2",
        "  too long to go",
        "  beside it",
    ]
