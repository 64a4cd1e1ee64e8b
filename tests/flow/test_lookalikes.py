"""Files that are only copies of flows, and globs that only a shell would expand."""

import json

import pytest

from fsmcron.agents.vendor import unsupported_settings
from fsmcron.flow.folder import Folder
from fsmcron.flow.warnings import find_warnings


def scan(folder, files):
    for name, fields in files.items():
        (folder / name).write_text(json.dumps({"command": "true", **fields}))
    return Folder(str(folder), unsupported_settings).scan()


@pytest.mark.parametrize(
    ("name", "maker"),
    [
        *(
            (f"t_{each}_1234.json", "git mergetool")
            for each in ("BACKUP", "BASE", "LOCAL", "REMOTE")
        ),
        ("t.sync-conflict-20270102-101500-ABCDEF1.json", "a sync conflict"),
        ("t (Ann's conflicted copy 2027-01-02).json", "a sync conflict"),
        ("t-DESKTOP-4F2K9QX.json", "a sync conflict"),
        ("t 2.json", "a sync or a file manager"),
    ],
)
def test_a_copy_is_named_and_does_not_run(tmp_path, name, maker):
    files = scan(tmp_path, {"t.json": {}, name: {}})
    assert [file.id for file in files if file.flow] == ["t"]
    [[problem]] = [file.problems for file in files if file.problems]
    assert f"duplicate of t.json left by {maker}," in problem


def test_a_file_with_no_original_or_with_its_own_id_is_a_flow(tmp_path):
    files = scan(tmp_path, {"db_BACKUP_2024.json": {}, "t.json": {}, "t 2.json": {"id": "u"}})
    assert all(file.flow for file in files)


@pytest.mark.parametrize(
    ("glob", "advice"),
    [("*.{csv,txt}", "braces"), ("$HOME/in/*", "variables"), ("$real/*.[ch]", None)],
)
def test_a_glob_that_is_not_expanded_gets_a_warning(tmp_path, glob, advice):
    (tmp_path / "$real").mkdir()
    found = find_warnings(scan(tmp_path, {"a.json": {"on": [{"files": [glob]}]}}))
    assert f"{advice} are not expanded" in str(found) if advice else not found
