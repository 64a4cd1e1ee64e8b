"""How a project installs its dependencies and runs its tests, judged by the files that it has."""

import re
from pathlib import Path
from typing import NamedTuple

NPM, PYPI = ("registry.npmjs.org",), ("pypi.org", "files.pythonhosted.org")
GO = ("proxy.golang.org", "sum.golang.org", "storage.googleapis.com")
CRATES = ("index.crates.io", "static.crates.io")
PIP, PYTEST = "python3 -m venv .venv && .venv/bin/pip install", ".venv/bin/python -m pytest"
TEST_REQUIREMENTS = ("requirements-dev.txt", "dev-requirements.txt", "requirements-test.txt")
# npm init writes a test script that only fails.
TEST_SCRIPT = r'"test"\s*:\s*"(?!echo \\"Error: no test)'


class Toolchain(NamedTuple):
    """`registry` has the hosts from which a sandboxed agent can update the dependencies."""

    install: str | None = None
    test: str | None = None
    registry: tuple[str, ...] = ()


# The first file that the project has decides.
BY_FILE = {
    "pnpm-lock.yaml": Toolchain("pnpm install --frozen-lockfile", "pnpm test", NPM),
    "yarn.lock": Toolchain(
        "yarn install --frozen-lockfile", "yarn test", (*NPM, "registry.yarnpkg.com")
    ),
    "bun.lock": Toolchain("bun install --frozen-lockfile", "bun run test", NPM),
    "bun.lockb": Toolchain("bun install --frozen-lockfile", "bun run test", NPM),
    "uv.lock": Toolchain("uv sync --frozen --all-extras --all-groups", PYTEST, PYPI),
    "poetry.lock": Toolchain(
        "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --all-extras", PYTEST, PYPI
    ),
    "go.mod": Toolchain("go mod download", "go test ./...", GO),
    "Cargo.toml": Toolchain("cargo fetch", "cargo test --offline", CRATES),
    "package-lock.json": Toolchain("npm ci", "npm test", NPM),
    "package.json": Toolchain("npm install --no-package-lock", "npm test", NPM),
    "requirements.txt": Toolchain(f"{PIP} -r requirements.txt pytest", PYTEST, PYPI),
    "pyproject.toml": Toolchain(f"{PIP} -e '.[dev,test]' pytest", PYTEST, PYPI),
}


def toolchain_of(directory: str) -> Toolchain:
    """A Makefile's targets come first, as they are the project's own word on it."""
    folder = Path(directory)
    name = next((name for name in BY_FILE if (folder / name).is_file()), "")
    found = BY_FILE.get(name, Toolchain())
    if name == "requirements.txt":
        more = "".join(f" -r {each}" for each in TEST_REQUIREMENTS if (folder / each).is_file())
        found = found._replace(install=f"{found.install}{more}")
    # These install what they have locked and no more.
    if name in ("uv.lock", "poetry.lock") and 'name = "pytest"' not in _text(folder / name):
        found = found._replace(test=None)
    if NPM[0] in found.registry and not re.search(TEST_SCRIPT, _text(folder / "package.json")):
        found = found._replace(test=None)
    targets = re.findall(r"(?m)^(\w+) *:(?!=)", _text(folder / "Makefile"))
    # Not `make install`, which by custom installs the project on the machine.
    if "deps" in targets:
        found = found._replace(install="make deps")
    return found._replace(test="make test") if "test" in targets else found


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
