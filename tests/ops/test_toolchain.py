import pytest

from fsmcron.ops.recipes.toolchain import toolchain_of


@pytest.mark.parametrize("lock", ["uv.lock", "poetry.lock"])
def test_pytest_is_the_test_command_only_if_it_is_locked(tmp_path, lock):
    (tmp_path / lock).write_text('[[package]]\nname = "six"\n')
    assert toolchain_of(str(tmp_path)).test is None
    (tmp_path / lock).write_text('[[package]]\nname = "pytest"\n')
    assert toolchain_of(str(tmp_path)).test.endswith("-m pytest")


def test_the_requirements_of_the_tests_are_installed_too(tmp_path):
    for name in ("requirements.txt", "requirements-dev.txt"):
        (tmp_path / name).touch()
    assert toolchain_of(str(tmp_path)).install.endswith(" -r requirements-dev.txt")
