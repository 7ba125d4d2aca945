from hypothesis import given
from hypothesis import strategies as st

from gateway.state.groups import Index


@given(st.lists(st.tuples(st.booleans(), st.sampled_from("ab"), st.integers(0, 3))))
def test_an_index_holds_what_plain_lists_would(steps):
    index, plain = Index(), {"a": [], "b": []}
    for adds, key, member in steps:
        (index.add if adds else index.discard)(key, member)
        if not adds:
            plain[key] = [each for each in plain[key] if each != member]
        elif member not in plain[key]:
            plain[key].append(member)
        assert list(index[key]) == plain[key] and (key in index) == bool(plain[key])
