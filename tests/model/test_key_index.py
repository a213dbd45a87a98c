from hypothesis import given
from hypothesis import strategies as st

from stream_nb.model.key_index import JoinedKeys
from stream_nb.model.statistics import Statistics
from stream_nb.settings.model import ModelSettings

KEYS = st.lists(st.text("abé\0", max_size=3).map("tx\x1f{}".format), max_size=30)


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
