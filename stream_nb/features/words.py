"""Splitting text into words, in any script.

>>> words("win £100 now!")
['win', '£', '100', 'now']
>>> words("天气很好")
['天气', '气很', '很好']
"""

from functools import cache
from typing import Any

LONGEST_WORD = 40
PROSE_WORDS = 5

_UNSPACED = (
    r"\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
)
_ASCII_BREAKS = "".join(c if c.isalnum() or c == "$" else " " for c in map(chr, range(128)))


@cache
def _pattern() -> Any:
    """A run of letters in a script without spaces, or else a word, a currency sign or an emoji."""
    import regex  # Slow to load, and ASCII text does without it.

    letters = r"\p{L}\p{M}\p{N}"
    unspaced = (
        rf"([[{letters}]&&[{_UNSPACED}]--[\p{{Latin}}\p{{Mn}}]][[{letters}]&&[{_UNSPACED}]]*)"
    )
    return regex.compile(
        rf"{unspaced}|([[{letters}]--[{_UNSPACED}]]+|[\p{{Sc}}\p{{So}}])", regex.V1
    )


def words(folded: str) -> list[str]:
    """The words of folded text. Scripts without spaces give each pair of neighbouring letters."""
    if folded.isascii():
        found = folded.replace("$", " $ ").translate(_ASCII_BREAKS).split()
    else:
        found = []
        for run, word in _pattern().findall(folded):
            found += [word] if word else [run[i : i + 2] for i in range(max(len(run) - 1, 1))]
    if len(folded) > LONGEST_WORD and max(map(len, found), default=0) > LONGEST_WORD:
        return [word[:LONGEST_WORD] for word in found]
    return found


def is_prose(folded: str) -> bool:
    """Whether text has five or more words. Without spaces, two letters count as a word."""
    if len(folded.split(None, PROSE_WORDS)) >= PROSE_WORDS:
        return True
    if folded.isascii():
        return False
    return sum(len(run) for run, _ in _pattern().findall(folded)) >= 2 * PROSE_WORDS
