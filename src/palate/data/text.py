"""The words of a text, in any script."""

import functools
import itertools
import re
import unicodedata

# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words.
_UNSPACED = re.compile(r"([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U000323af]+)")
# Accents of Latin, Greek and Cyrillic, and the optional vowels of Hebrew and Arabic. Other scripts' marks are letters.
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u064b-\u065f]")
_WITHOUT_STROKES = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})  # noqa: RUF001


@functools.cache
def _in_a_word(character: str) -> str:
    """Python's own `\\w` leaves out the marks that Indic scripts write their vowels with."""
    return character if unicodedata.category(character)[0] in "LMN" else " "


def words(text: str) -> list[str]:
    """Without case. Where words are not spaced, each character and each two in a row is one."""
    spaced, found = "".join(map(_in_a_word, unicodedata.normalize("NFKC", text).casefold())), list[str]()
    for at, run in enumerate(_UNSPACED.split(spaced)):
        found += [*run, *map("".join, itertools.pairwise(run))] if at % 2 else run.split()
    return found


def is_unspaced(word: str) -> bool:
    return bool(_UNSPACED.match(word))


def plain_words(text: str) -> list[str]:
    """Also without accents, as people type them."""
    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_WITHOUT_STROKES)
    return words(text)
