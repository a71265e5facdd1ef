"""The wording of a report: LungCAD's own template, and a site's, whose macros replace its."""

import os
import re
import traceback
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateSyntaxError
from jinja2.runtime import Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment

from LungCADLib.errors import InputError
from LungCADLib.reports.phrases import Phrases, problems_with

OWN_TEMPLATE = Path(__file__).with_name("wording.jinja")
TEMPLATE_VARIABLE = "LUNGCAD_REPORT_TEMPLATE"
# What `br` is in a template. Like all control characters, it never reaches a report.
_LINE_END = "\x1e"


class Wording:
    """The templates' macros, ready to speak of one exam's facts."""

    def __init__(self, facts: Mapping[str, Any], site: Path | None) -> None:
        self._site = _read(site) if site else None
        say = SimpleNamespace()
        given = {**facts, "say": say, "word": self.word, "br": _LINE_END}
        self._defined = _definitions(_read(OWN_TEMPLATE), given)
        if self._site:
            with self._blaming_the_site():
                replacements = _definitions(self._site, given)
            if problem := next(_problems(replacements, self._defined), None):
                raise InputError(f"The report template {site} {problem}")
            self._defined |= replacements
        self._phrases = Phrases(self._defined["words"], partial(self.text, "number"))
        for name, value in self._defined.items():
            if isinstance(value, Macro):
                setattr(say, name, partial(self.text, name))

    @property
    def language(self) -> str:
        """A language tag, such as "en" or "pt-BR"."""
        return self._defined["language"]

    @property
    def paper(self) -> str:
        return self._defined["paper"]

    def word(self, english: str) -> str:
        """A word or a sentence, as the template's `words` has it."""
        return self._phrases.translated(english)

    def lines(self, macro: str, *arguments: Any) -> tuple[str, ...]:
        """The lines that a macro gives. Within a line, all white space becomes one space."""
        with self._blaming_the_site():
            said = self._defined[macro](*arguments)
        return tuple(filter(None, map(one_line, said.split(_LINE_END))))

    def text(self, macro: str, *arguments: Any) -> str:
        return " ".join(self.lines(macro, *arguments))

    @contextmanager
    def _blaming_the_site(self) -> Iterator[None]:
        """Turn a mistake in the site's template into a message that names its line."""
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            site, frames = self._site, traceback.extract_tb(error.__traceback__)
            numbers = [frame.lineno for frame in frames if site and frame.filename == site.filename]
            if not (site and numbers):
                raise
            line = site.get_corresponding_lineno(numbers[-1] or 1)
            raise _mistake(site.filename, line, error) from error


def site_template() -> Path | None:
    name = os.environ.get(TEMPLATE_VARIABLE)
    return Path(name) if name else None


def use_template(path: Path | None) -> None:
    """Word the reports of this process and its workers by a site's template, and check it now.

    Without `path`, it is the one that LUNGCAD_REPORT_TEMPLATE names, if that is set.
    """
    if path:
        os.environ[TEMPLATE_VARIABLE] = str(path.absolute())
    if site := site_template():
        Wording({}, site)


def one_line(text: str) -> str:
    """The text with single spaces, and without line breaks or other control characters."""
    if not text.isprintable():
        text = "".join(" " if unicodedata.category(c) in ("Cc", "Zl", "Zp") else c for c in text)
    return " ".join(filter(None, text.split(" ")))


def _read(path: Path) -> Template:
    try:
        return _compiled(path.read_text(encoding="utf-8-sig"), str(path))
    except TemplateSyntaxError as error:
        raise _mistake(path, error.lineno, error.message) from error
    except OSError as error:
        raise InputError(f"The report template {path} can't be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"The report template {path} must be saved as UTF-8") from error


def _mistake(path: object, line: int, problem: object) -> InputError:
    return InputError(f"The report template {path} has a mistake in line {line}: {problem}")


def _definitions(template: Template, given: Mapping[str, Any]) -> dict[str, Any]:
    """The macros and the variables that a template defines."""
    module = template.make_module(dict(given))
    return {name: value for name, value in vars(module).items() if not name.startswith("_")}


@lru_cache(maxsize=4)
def _compiled(source: str, filename: str) -> Template:
    # Sites pass templates on to each other, so a template can't run code or open files.
    environment = ImmutableSandboxedEnvironment(undefined=StrictUndefined, optimized=False)
    environment.filters["sentence"] = lambda text: text[:1].upper() + text[1:]
    code = environment.compile(source, filename=filename)
    return Template.from_code(environment, code, environment.globals)


def _problems(site: Mapping[str, Any], own: Mapping[str, Any]) -> Iterator[str]:
    """What is wrong with a site's definitions, including those that this report won't use."""
    if site.get("format") != own["format"]:
        yield f"must have the line {{% set format = {own['format']} %}}"
    for name, new in site.items():
        old = own.get(name)
        if old is None:
            yield f"defines {name}, which LungCAD does not know. Start names of your own with _"
        elif isinstance(old, Macro):
            if not isinstance(new, Macro) or len(new.arguments) != len(old.arguments):
                yield f"must define the macro {name}({', '.join(old.arguments)})"
        elif type(new) is not type(old):
            yield f"must set {name} to a value like {old!r}"
    yield from problems_with(site.get("words", {}))
    if not re.fullmatch(r"[a-z]{2,3}(-[A-Za-z]{2,4}){0,2}", site.get("language", "en")):
        yield 'must set language to a tag such as "de" or "pt-BR"'
    if site.get("paper", "a4") not in ("a4", "us-letter"):
        yield 'must set paper to "a4" or "us-letter"'
