"""Which recipes there are, what each needs, and where their files are."""

from pathlib import Path
from typing import Literal, NamedTuple

from fsmcron.base.errors import UserError, did_you_mean

PACKAGE = Path(__file__).parents[2]
# A wheel has flows/ and schemas/ inside the package, and a checkout has them beside it.
SHIPPED = PACKAGE / "shipped" if (PACKAGE / "shipped").is_dir() else PACKAGE.parent
FLOWS, SCHEMAS = SHIPPED / "flows", SHIPPED / "schemas"


class Recipe(NamedTuple):
    """Its `files` share a folder beside it, and are copied to one that is named for the flow."""

    name: str
    needs: Literal["GitHub", "a git remote", "Slack"]
    folder: str = ""
    files: tuple[str, ...] = ()

    @property
    def path(self) -> Path:
        return FLOWS / f"{self.name}.md"


RECIPES = (
    Recipe("pr-review", "GitHub", "github", ("gh.py", "pulls.py")),
    Recipe("issue-triage", "GitHub", "github", ("gh.py", "issues.py")),
    Recipe("issue-to-pr", "GitHub", "github", ("gh.py", "issues.py")),
    Recipe("build-fixer", "GitHub", "github", ("gh.py", "red_build.py")),
    Recipe("dependency-update", "GitHub"),
    Recipe("digest", "a git remote"),
    Recipe("on-call", "Slack", "on-call", ("slack.py", "knowledge.md")),
)


def recipe_named(name: str) -> Recipe:
    by_name = {recipe.name: recipe for recipe in RECIPES}
    if name not in by_name:
        hint = did_you_mean(name, by_name) or f"; there are {', '.join(by_name)}"
        raise UserError(f"there is no recipe named {name!r}{hint}")
    return by_name[name]
