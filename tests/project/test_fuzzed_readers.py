"""Front matter, listings and markers: no traceback, no stall, and what the writer meant.

Each oracle starts from the meaning and writes the text, so it shares nothing with a reader.
"""

import json
import re
from contextlib import suppress

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from fsmcron.base.errors import UserError
from fsmcron.flow.listing import content_of, read_listing
from fsmcron.keeper.evidence import MARKERS, declared_failure, marker_in
from tests.project import readers
from tests.project.readers import KEYED, LINES, READERS
from tests.support.fuzz import JSON_VALUES, TEXT

LINE_ENDS = st.sampled_from(["\n", "\r\n"])


def texts_of(pieces, most=12):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


@pytest.mark.parametrize("name", READERS)
@given(source=st.data())
def test_any_text_gives_a_result_or_a_clean_error(name, source):
    READERS[name].read(source.draw(texts_of(READERS[name].pieces, 25)))


@pytest.mark.hypothesis  # the campaign runs those, with more examples
@pytest.mark.parametrize("name", READERS)
def test_no_long_text_stalls_a_reader(name):
    assert readers.read_long_texts(name, settings().max_examples) < readers.CPU_SECONDS


def test_a_reader_that_goes_back_over_its_text_is_noticed(monkeypatch):
    monkeypatch.setitem(READERS, "slow", readers.Reader(re.compile(r"\s+!").search, [" ", "a"]))
    monkeypatch.setattr(readers, "CPU_SECONDS", 0.5)
    with pytest.raises(TimeoutError, match="slow"):
        readers.read_long_texts("slow", 10)


TYPED = [it for it in READERS["front matter"].pieces if it not in ("\0", "\udcff")]
WORDS = (texts_of(TYPED, 4) | TEXT).filter(str.strip)
FIELDS = st.fixed_dictionaries(
    {"name": WORDS, "verify": WORDS, "rounds": st.integers(1, 10**6), "approve": st.booleans()}
    | {"env": st.dictionaries(st.sampled_from(["A", "no", "NULL"]), WORDS | st.just(""))}
)


@given(FIELDS, WORDS, st.booleans(), LINE_ENDS, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_front_matter_from_a_yaml_writer_reads_back_the_same(fields, body, is_flow, end, encoding):
    values = {
        "name": fields["name"],
        "verify": fields["verify"],
        "safety": {"rounds": fields["rounds"]},
        "deliver": {"command": "send", "approve": fields["approve"]},
        "context": {"env": fields["env"]},
    }
    front = yaml.safe_dump(values, default_flow_style=is_flow, width=10**6)
    prompt = f"Go {body}.".replace("\r", "")
    file = readers.load_markdown(f"---\n{front}---\n{prompt}\n".replace("\n", end).encode(encoding))
    assert not file.problems
    flow, env = file.flow, file.env or {}
    assert (flow.name, flow.verify, flow.safety.rounds, flow.deliver.approve, env, flow.prompt) == (
        *(fields[name] for name in ("name", "verify", "rounds", "approve", "env")),
        prompt,
    )


@given(texts_of([it for it in TYPED if not re.search("[\r\n\x85\u2028]", it)], 5))
def test_a_command_typed_with_no_quotes_is_refused_or_is_run_as_typed(text):
    """Only what plainly is a comment may be dropped, so not the end of `echo fix #12`."""
    command = f"echo {text}"
    if flow := readers.load_markdown(f"---\ncommand: {command}\n---\n".encode()).flow:
        assert flow.command.strip() == re.sub(r" #([\s#].*)?$", "", command).strip()


NAMES = st.integers(0, 5) | st.integers() | st.sampled_from(["1", "01", "1.0"]) | WORDS
ITEMS = st.lists(st.fixed_dictionaries({"n": NAMES, "v": NAMES, "body": JSON_VALUES}), max_size=5)


@given(ITEMS, st.sampled_from([0, 2, 9]), st.sampled_from([None, 2]), st.booleans(), st.data())
def test_a_listing_gives_its_items_and_a_cut_one_only_whole_values(
    items, page, indent, is_ascii, source
):
    """With a `page` of 0 it is one object after another, and otherwise arrays of that size."""
    values = [items[n : n + page] for n in range(0, len(items), page)] if page else items
    texts = [json.dumps(each, indent=indent, ensure_ascii=is_ascii) for each in values]
    gap = source.draw(st.sampled_from(["", "\n", "\r\n", "\n\n"]))
    start = source.draw(st.sampled_from(["", "\ufeff", "\n"]))
    data = (start + gap.join(texts) + gap).encode()

    def expected(items):
        return {str(it["n"]): (str(it["v"]), json.dumps(it)) for it in reversed(items)}

    def read(data):
        entries = read_listing(data, KEYED).items()
        return {key: (it.version, json.dumps(json.loads(content_of(it)))) for key, it in entries}

    assert read(data) == expected(items)
    cut = data[: source.draw(st.integers(0, len(data)))]
    with suppress(UserError):
        found = read(cut)
        whole = [(start + gap.join(texts[:n])).encode().strip() for n in range(len(texts) + 1)]
        count = whole.index(cut.strip()) if cut.strip() else 0
        assert found == expected(items[: count * (page or 1)])


@given(st.lists(WORDS.map(lambda it: re.sub("[\r\n]", "", f"a{it}"))), LINE_ENDS)
def test_each_plain_line_is_one_item(lines, end):
    found = read_listing(end.join(lines).encode(), LINES)
    assert list(found) == list(dict.fromkeys(line.strip() for line in lines))


FAILED = "FSMCRON-FAILED"
ANY_MARKER = st.sampled_from([*MARKERS, FAILED]).map("{}: shown".format)
# What a file or a stranger's comment may hold. No line of it closes a fence of four.
SHOWN = st.lists(
    ANY_MARKER
    | ANY_MARKER.map("a\u2028{}".format)
    | st.sampled_from(["", "text.", "```", "~~~", "````sh", "    ````", "> a", "“a", "it's"]),
    min_size=1,
    max_size=4,
)
PARAGRAPHS = st.one_of(
    st.sampled_from(["I read it.", "## Notes", "- one\n- two", "It's `a_b`, or “c”."]),
    ANY_MARKER.map("The file says `{}` in a comment.".format),
    ANY_MARKER.map('It ends: "Done. {}", oddly.'.format),
    *(
        SHOWN.map(lambda lines, lead=lead: "\n".join(lead + line for line in lines))
        for lead in ("> ", "    ", "\t")
    ),
    *(
        SHOWN.map(lambda lines, fence=fence: "\n".join([f"{fence}text", *lines, fence]))
        for fence in ("````", "~~~~")
    ),
)
MEANT = ["{}: meant", "**{}: meant**", "**{}:** meant", "## {}: meant", "Done. {}: meant"]


@given(st.lists(PARAGRAPHS, max_size=4), st.sampled_from([None, *MARKERS, FAILED]), st.data())
def test_only_the_marker_that_an_agent_means_is_found(paragraphs, name, source):
    last = [source.draw(st.sampled_from(MEANT)).format(name)] if name else []
    text = "\n\n".join(["I looked.", *paragraphs, *last]).replace("\n", source.draw(LINE_ENDS))
    assert marker_in(text) == (f"{name}: meant" if name in MARKERS else None)
    assert declared_failure(text) == (last[0] if name == FAILED else None)
