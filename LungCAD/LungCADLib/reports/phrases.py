"""Looking English up in a template's `words`, whose phrases may have blanks such as {ids}.

Warnings and rules are stored as English sentences with numbers and names in them. A phrase with
blanks translates all the sentences of its kind, also those in results of earlier versions.
"""

import re
from collections.abc import Callable, Iterator, Mapping

_BLANK = re.compile(r"\{(\w+)\}")
_SENTENCE_BREAK = r"(?<=\.) (?=[A-Z])"
_DECIMAL = re.compile(r"-?\d+\.(\d+)")


class Phrases:
    """A template's `words`. `number` writes a value with so many decimals, as the template does."""

    def __init__(self, words: Mapping[str, str], number: Callable[[float, int], str]) -> None:
        self._words, self._number = words, number
        # Of two phrases that fit, the one with more fixed text says more.
        keys = sorted(filter(_BLANK.search, words), key=lambda key: -len(_BLANK.sub("", key)))
        self._patterns = {key: _pattern(key) for key in keys}

    def translated(self, english: str) -> str:
        """The text in the template's words. Any sentence that they lack stays as it is."""
        if english in self._words:
            return self._words[english]
        for key, pattern in self._patterns.items():
            if found := pattern.fullmatch(english):
                return self._filled(key, found.groups())
        sentences = re.split(_SENTENCE_BREAK, english)
        return " ".join(map(self.translated, sentences)) if len(sentences) > 1 else english

    def _filled(self, key: str, texts: tuple[str, ...]) -> str:
        blanks = dict(zip(_BLANK.findall(key), map(self._in_blank, texts), strict=True))
        return _BLANK.sub(lambda blank: blanks[blank[1]], self._words[key])

    def _in_blank(self, text: str) -> str:
        decimal = _DECIMAL.fullmatch(text)
        return self._number(float(text), len(decimal[1])) if decimal else self.translated(text)


def problems_with(words: Mapping[object, object]) -> Iterator[str]:
    """What is wrong with a template's `words`. Each continues "The report template ..."."""
    for english, own in words.items():
        if not (isinstance(english, str) and isinstance(own, str)):
            yield "must give each of its words as text in quotes"
            continue
        blanks = _BLANK.findall(english)
        if len(set(blanks)) < len(blanks) or _BLANK.fullmatch(english):
            yield f'must give "{english}" some fixed text, and each blank a name of its own'
        elif set(blanks) != set(_BLANK.findall(own)):  # A size or an id would be lost.
            yield f'must have the same blanks in "{english}" and in its replacement'


def _pattern(key: str) -> re.Pattern[str]:
    """Matches the phrase with any text in its blanks, short of a further sentence."""
    fixed = _BLANK.split(key)[::2]
    return re.compile(f"((?:(?!{_SENTENCE_BREAK}).)+?)".join(map(re.escape, fixed)))
