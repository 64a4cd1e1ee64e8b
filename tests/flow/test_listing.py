"""A listing as tools really print it reads as a clean one, and a broken one names its place."""

import json
from random import Random

import pytest

from fsmcron.base import limits
from fsmcron.errors import UserError
from fsmcron.flow.listing import KEY_CHARS, content_of, read_listing
from fsmcron.flow.spec import Items

JSON, LINES = Items("list", key="n", version="v"), Items("list")
ONE, TWO = '{"n": "1", "v": "7"}', '{"n": "2", "v": "8"}'


def versions(text, options=JSON):
    return {key: entry.version for key, entry in read_listing(text.encode(), options).items()}


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff[{ONE},\r\n{TWO}]\r\n",
        f"\ufeff\r\n{ONE}\r\n\r\n  \r\n{TWO}",
        f'{ONE}\n{TWO}\n{{"n": 1, "v": 9}}',
        '{"n": 1, "v": 7.0}\n{"n": 2.0, "v": 8}',
        f"[{ONE}][{TWO}][]",
    ],
)
def test_untidy_json_reads_as_clean(text):
    assert versions(text) == {"1": "7", "2": "8"}


@pytest.mark.parametrize("text", ["\ufeff1\r\n\r\n [bug] b \r\n1", '[1, "[bug] b", "1"]'])
def test_untidy_lines_read_as_clean(text):
    assert versions(text, LINES) == {"1": None, "[bug] b": None}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f'{ONE}\n{{"n": "sec', "cut short at line 2"),
        (f'{ONE}\n{{"id": "secret"}}', r'item 2 \(from line 2\) has no field "n"'),
        ('{"n": "secret"}', 'item 1 .* has no field "v"'),
        ('{"n": null, "v": 1}', "item 1 .* no text or number"),
        (f"{ONE}\nsecret", "not JSON at line 2"),
        ("[" * 100_000, "nests too deeply"),
    ],
    ids=range(6),
)
def test_a_broken_listing_names_the_place_and_quotes_nothing(text, said):
    with pytest.raises(UserError, match=said) as error:
        versions(text)
    assert "sec" not in str(error.value)


@pytest.mark.parametrize(("text", "options"), [(f"[{ONE}, {TWO}]", JSON), ('["a", "b"]', LINES)])
def test_an_array_that_is_cut_anywhere_is_an_error(text, options):
    for size in range(1, len(text)):
        with pytest.raises(UserError, match="line 1"):
            versions(text[:size], options)


def test_odd_keys_stay_distinct_and_fit_in_a_variable():
    long = "é" * KEY_CHARS
    keys = ["a", "A", "../..", "a/b", "$(x); `y`", "-f", "a\nb", "a\0", "\ud800", long + "1", long]
    found = versions(json.dumps([{"n": key, "v": 1} for key in [*keys, long + "2"]]))
    assert len(found) == len(keys) + 1 and list(found)[:7] == keys[:7]
    assert all(len(key.encode()) <= 4 * KEY_CHARS and "\0" not in key for key in found)


def test_the_limit_is_stated(monkeypatch):
    monkeypatch.setattr(limits, "LISTED_ITEMS", 2)
    assert len(versions("a\nb", LINES)) == 2
    with pytest.raises(UserError, match="limit of 2 items"):
        versions("a\nb\nc", LINES)


def test_any_bytes_give_items_or_a_message():
    random, read = Random(0), 0
    parts = [
        b"\xff",
        b"\0",
        b"\\ud800",
        b"1e999",
        b"NaN",
        b"9" * 5000,
        *map(str.encode, '[]{}",\n'),
    ]
    for _ in range(3000):
        data = bytearray(random.choice((f"[{ONE}, {TWO}]", f"{ONE}\n{TWO}", "[1, 2]")).encode())
        for at in random.choices(range(len(data)), k=random.randint(1, 2)):
            data[at : at + random.randint(0, 3)] = random.choice(parts)
        try:
            entries = read_listing(bytes(data), random.choice((JSON, LINES)))
        except UserError:
            continue
        read += 1
        for key, entry in entries.items():
            assert key.encode() and "\0" not in key and content_of(entry).decode()
    assert read > 100


@pytest.mark.parametrize(
    ("text", "path"),
    [
        (f'{{"total": 1, "items": [{ONE}]}}', ".items"),
        (f'{{"data": {{"issues": {{"nodes": [{ONE}]}}}}}}', ".data.issues.nodes"),
        ('{"total": 0, "items": []}', ".items"),
    ],
)
def test_a_list_inside_an_object_is_pointed_to(text, path):
    with pytest.raises(UserError) as refused:
        versions(text)
    assert str(refused.value).endswith(f"| jq '{path}'")


def test_with_no_key_a_wrapper_is_not_taken_for_an_item():
    for text in ('{"items": ["a", "b"]}', '{\n "total": 1,\n "items": ["a"]\n}'):
        with pytest.raises(UserError, match="jq"):
            versions(text, LINES)
    assert len(versions('{"n": 1, "labels": []}', LINES)) == 1
