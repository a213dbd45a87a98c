import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stream_nb.model.key_index import JoinedKeys
from stream_nb.model.statistics import Statistics
from stream_nb.model.strings import intern, split_strings
from stream_nb.settings.model import ModelSettings

LONG = st.builds(lambda size, end: "a" * size + end, st.integers(3, 20), st.text("ab", max_size=2))
KEYS = st.lists((st.text("abé\0", max_size=3) | LONG).map("tx\x1f{}".format), max_size=30)


@given(st.lists(st.tuples(KEYS, KEYS, st.booleans()), max_size=8))
def test_joined_keys_are_found_as_strings_are(rounds):
    statistics = Statistics(ModelSettings())
    for new, asked, undo in rounds:
        before, joined = len(statistics.keys), JoinedKeys.of(asked, JoinedKeys.of(new))
        assert [joined[at] for at in range(1, len(joined))] == (asked + new)[1:]
        statistics.add_keys(new)
        assert statistics.find(joined).tolist() == statistics.find(asked + new).tolist()
        if undo:
            statistics.truncate(before, 0, 0)


@given(st.lists(st.text("a\0", max_size=3) | LONG, max_size=30))
def test_equal_spans_and_no_others_get_one_code(words):
    sizes = np.array([len(word) for word in words], np.uint32)
    spans = np.column_stack([sizes.cumsum() - sizes, sizes]).astype(np.uint32)
    codes, joined = intern(np.frombuffer("".join(words).encode(), np.uint8), spans)
    distinct = split_strings(joined)
    assert distinct == list(dict.fromkeys(words))
    assert [distinct[code] for code in codes] == words
