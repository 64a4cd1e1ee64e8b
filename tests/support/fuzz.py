"""Strategies for input that is nearly right."""

import copy

from hypothesis import strategies as st

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=12)
TRICKY = st.sampled_from(
    ["", " ", "0s", "99999999999d", "9999-12-31", "0001-01-01T00:00", "../x", "* * 31 2 *", "²"]
)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT | TRICKY,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)


@st.composite
def mutations(draw, document):
    """`document` with one value, at any depth, replaced by any other."""
    changed = node = copy.deepcopy(document)
    while True:
        key = draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (node[key] and isinstance(node[key], dict | list) and draw(st.integers(0, 3))):
            node[key] = draw(JSON_VALUES)
            return changed
        node = node[key]
