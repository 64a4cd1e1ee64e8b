"""Find the files in a flows folder that were meant as flows, and that nothing loads.

Flows keep their scripts, prompts and data beside them, so a file is judged by what it holds.
"""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice

from fsmcron.base.errors import UserError
from fsmcron.base.home import is_flow_file, is_markdown
from fsmcron.flow.document import parse_document, read_bytes
from fsmcron.flow.load import FlowFile
from fsmcron.flow.markdown import near_miss, why_not_a_flow
from fsmcron.flow.spec import Flow

NAME_ADVICE = "it is not loaded: a flow's name ends in .md, .json or .toml, to match what it holds"
WHAT_TO_RUN = {"prompt", "prompt_file", "command"}
# Editors' leavings, and what people set aside on purpose.
SET_ASIDE = re.compile(
    r"^[.#~_]|~$|^node_modules$|(^|\.)(bak|backups?|orig|old|rej|save|sw.|tmp|off|disabled"
    r"|archived?|examples?|samples?|templates?|dist)(\.?\d+)?$",
    re.IGNORECASE,
)
# A flow's folder may be a whole checkout, which must not make `validate` slow.
DEEPEST = 3
MOST_FILES = 2000
LARGEST_BYTES = 64 * 1024


def ignored_flows(folder: str, loaded: Collection[FlowFile]) -> Iterator[tuple[str, str]]:
    """Each such path, with what to do about it."""
    flows = [file.flow for file in loaded if file.flow]
    own = {path for flow in flows for path in (flow.prompt_file, flow.context.env_file) if path}
    used = {file.real_path for file in loaded}
    used |= {os.path.realpath(path) for path in own if os.path.exists(path)}
    for path, depth in islice(_unloaded_files(folder), MOST_FILES):
        if os.path.realpath(path) in used:
            continue
        if is_markdown(path) and not depth:
            with suppress(UserError):
                if advice := near_miss(path):
                    yield path, advice
        elif not _holds_a_flow(path):
            continue
        elif depth and is_flow_file(os.path.basename(path)):
            yield path, f"it is not loaded from a subfolder; link it into {folder} with ln -s"
        else:
            yield path, NAME_ADVICE + (f", directly in {folder}" if depth else "")


def _unloaded_files(folder: str) -> Iterator[tuple[str, int]]:
    """Each with its depth, the shallowest first."""
    folders = [(folder, 0)]
    for path, depth in islice(folders, MOST_FILES):
        with suppress(OSError):
            for name in sorted(os.listdir(path)):
                is_loaded = depth == 0 and is_flow_file(name) and not is_markdown(name)
                if SET_ASIDE.search(name) or is_loaded:
                    continue
                if not os.path.isdir(inner := os.path.join(path, name)):
                    yield inner, depth
                elif depth < DEEPEST:
                    folders.append((inner, depth + 1))


def _holds_a_flow(path: str) -> bool:
    if path.lower().endswith((".md", ".markdown", ".mdx", ".md.txt")):
        with suppress(UserError):
            return why_not_a_flow(path) is None and b"\nschedule:" in read_bytes(path)
        return False
    keys = _keys(path)
    known = keys & set(Flow.__struct_encode_fields__)
    return bool(keys & WHAT_TO_RUN) and 2 * len(known) > len(keys)


def _keys(path: str) -> set[str]:
    """Those at the top level."""
    try:
        data = read_bytes(path, LARGEST_BYTES)
    except UserError:
        return set()
    suffixes = os.path.basename(path).lower().split(".")[1:]
    with suppress(UserError):
        value = parse_document(data, toml="toml" in suffixes)
        return set(value) if isinstance(value, dict) else set()
    text = data.decode("utf-8-sig", errors="replace")
    if {"yaml", "yml"} & set(suffixes):
        return set(re.findall(r"^(\w+):", text, re.MULTILINE))
    if {"json", "jsonc", "json5"} & set(suffixes):
        return _outer_keys(text)
    return set()


def _outer_keys(text: str) -> set[str]:
    """Of JSON that has comments, trailing commas or bare keys."""
    keys, depth = set(), 0
    for key, bracket in re.findall(r"""["']?\b(\w+)["']?\s*:|"[^"\n]*"|//.*|([{}])""", text):
        depth += {"{": 1, "}": -1}.get(bracket, 0)
        if key and depth == 1:
            keys.add(key)
    return keys
