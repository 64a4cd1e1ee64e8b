import json
import shutil

import pytest

from tests.support.world import ROOT


@pytest.fixture
def install(world):
    """Copy an example and link it into the home, as its page says, but to be run by hand."""

    def install(id):
        mine = world.user / "flows"
        shutil.copytree(ROOT / "flows" / id, mine / id)
        flow = json.loads((ROOT / "flows" / f"{id}.json").read_text())
        del flow["schedule"]
        (mine / f"{id}.json").write_text(json.dumps(flow))
        (world.home / "flows" / f"{id}.json").symlink_to(mine / f"{id}.json")
        return mine / f"{id}.json"

    return install
