"""The readers of front matter, listings and markers, each with pieces of what it is given."""

import re
import signal
import tempfile
import time
from collections import namedtuple
from contextlib import suppress
from pathlib import Path
from random import Random

from fsmcron.agents.vendor import unsupported_settings
from fsmcron.base.errors import UserError
from fsmcron.flow.listing import KEY_CHARS, VERSION_CHARS, content_of, read_listing
from fsmcron.flow.load import load_flow
from fsmcron.flow.markdown import near_miss
from fsmcron.flow.spec import Items
from fsmcron.keeper import evidence

KEYED, LINES = Items("list", key="n", version="v"), Items("list")
SPACES = [" ", "    ", "\t", "\n", "\n\n", "\r\n", "\r", "\x0c", "\x85", "\u2028", "\ufeff"]
ODD = ["a", "1", "é", "😀", "\0", "\x1b", "\udcff", *"!\"#%&'()*,-.:;<>?@[\\]_`{|}~"]
# A reader that takes a step for each character needs a few seconds, and one that goes back over
# them, half an hour. It counts only this process's own work, so a busy machine does not matter.
LONG_CHARS, CPU_SECONDS = 500_000, 20

Reader = namedtuple("Reader", "read pieces")


def saved(text):
    return text.encode(errors="surrogateescape")


def load_markdown(data):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "a.md")).write_bytes(data)
        file = load_flow(str(path), unsupported_settings)
        if file.is_other:
            near_miss(str(path))
        return file


def read_flow(text):
    for whole in (text, f"---\nschedule:\n  every: 1h\n{text}\n---\nGo.\n"):
        file = load_markdown(saved(whole))
        assert bool(file.flow) != bool(file.problems)
        last_line = len(re.split("\r\n?|\n", whole))
        for problem in file.problems:
            assert "cannot be loaded" not in problem  # as an exception of any kind is put
            assert all(0 < int(n) <= last_line for n in re.findall(r"^line (\d+)", problem))


def read_items(text):
    for options in (KEYED, LINES):
        with suppress(UserError):
            for key, entry in read_listing(saved(text), options).items():
                assert 0 < len(key) <= KEY_CHARS and len(entry.version or "") <= VERSION_CHARS
                assert b"\0" not in f"{key}{entry.version}".encode() and content_of(entry)


def read_answer(text):
    text = saved(text).decode(errors="replace")
    for marker in (evidence.marker_in(text), evidence.last_line_marker(text)):
        name = marker and marker.partition(":")[0]
        assert name is None or (name in evidence.MARKERS and name in text)
    assert (evidence.declared_failure(text) or "") in text
    assert (evidence.matching_line(text, None, None, is_agent=True) or "") in text


YAML = ["---\n", "...\n", ": ", "- ", "? ", " #", "|\n", ">-\n", "&a ", "*a", "<<: ", "!!str "]
YAML += ["\\U", "\\ud83d", "%YAML ", "no", "1e999", "0x1", "22:13", "2027-01-01", "null", "[ -f "]
FIELDS = ["name", "on", "command", "verify", "setup", "items", "deliver", "safety", "schedule"]
FIELDS += ["context", "  env", "  cron", "  rounds", "  working_directory", "  pull_request"]
JSON = ['{"n": ', '"v": ', '{"n": 1, "v": 2}', '"a"', "\\ud800", "\\u0000", "null", "true"]
JSON += ["NaN", "1e999", "-0.0", "\x1e", "[]", ', "v": 1}']
MARKDOWN = [*evidence.MARKERS, evidence.FAILED, "```", "~~~", "**", "> ", "- ", "## ", ". ", "e.g"]
MARKDOWN += ["Verdict: ", "API Error:", "“", "”", "‘", "’", "—", "✅"]
READERS = {
    "front matter": Reader(read_flow, [*SPACES, *ODD, *YAML, *(f"\n{it}: " for it in FIELDS)]),
    "listing": Reader(read_items, [*SPACES, *ODD, *JSON * 2]),
    "markers": Reader(read_answer, [*SPACES, *ODD, *MARKDOWN, *evidence.MARKERS * 6]),
}


def read_long_texts(name, count):
    """Try `count` texts in which a few pieces repeat, and at great length, those that slow most.

    Returns the CPU seconds that this took, or raises TimeoutError.
    """
    (read, pieces), draw = READERS[name], Random(name)

    def seconds(parts, chars):
        def give_up(*_):
            raise TimeoutError(f"{name}: {parts}, with the middle repeated to {chars} characters")

        (before, unit, after), began = parts, time.process_time()
        handler = signal.signal(signal.SIGVTALRM, give_up)
        signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS, 1)  # again, should a reader catch it
        try:
            read(before + unit * (chars // len(unit)) + after)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.signal(signal.SIGVTALRM, handler)
        return time.process_time() - began

    sizes = ((0, 3), (1, 2), (0, 3))
    texts = [
        ["".join(draw.choices(pieces, k=draw.randint(*size))) for size in sizes]
        for _ in range(count)
    ]
    texts.sort(key=lambda parts: 4 * seconds(parts, 1500) - seconds(parts, 6000))
    return max(seconds(parts, LONG_CHARS) for parts in texts[: 1 + count // 300])
