"""JSON values for property tests, rich in the text that YAML treats specially."""

from hypothesis import strategies as st

TEXT = st.text(max_size=8) | st.lists(
    st.sampled_from([*"\n\n #:-'\"|[{*&a\t", "yes", "null", "1e3", "007", "12:30", "<<", "---", "é"]),
    max_size=6,
).map("".join)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT
JSON = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)
