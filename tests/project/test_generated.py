import json

import jsonschema

from docs.generate import generated
from tests.support.world import ROOT


def schema(name):
    return json.loads((ROOT / "schemas" / f"{name}.schema.json").read_text())


def test_schemas_and_diagrams_are_current():
    stale = [path.name for path, text in generated().items() if path.read_text() != text]
    assert not stale, "run make generated"


def test_the_schemas_accept_the_examples_and_a_real_log(world):
    examples = list(ROOT.glob("flows/demo/*.json"))
    assert examples
    for path in examples:
        jsonschema.validate(json.loads(path.read_text()), schema("flow"))
    assert not jsonschema.Draft202012Validator(schema("flow")).is_valid({"comand": "x"})
    world.flow("job", command="false")
    world.run("job")
    for line in next(world.home.glob("events/*.jsonl")).read_text().splitlines():
        jsonschema.validate(json.loads(line), schema("event"))
