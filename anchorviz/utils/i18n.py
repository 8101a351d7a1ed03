"""Message translation. English is the source; each other language is a directory of catalogs."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

SOURCE_LANGUAGE = "en"
LOCALE_DIRECTORY = Path(__file__).parents[1] / "locale"
PACKAGE_DOMAIN = "messages"
CONTEXT_SEPARATOR = "\x04"  # gettext's own, between a message's context and its ID
SPACE_AFTER_FULL_WIDTH_PUNCTUATION = re.compile("(?<=[。！？：；，]) ")
SPACE_BESIDE_FIELD = re.compile(r" (?=\{)|(?<=\}) ")
OPTIONAL_SPACE = "\ufdd0"  # a noncharacter, which no text contains
REDUNDANT_SPACE = re.compile("(?<=[一-鿿）])\ufdd0(?=[一-鿿（])")

_language = SOURCE_LANGUAGE


def list_languages() -> list[str]:
    paths = LOCALE_DIRECTORY.glob(f"*/LC_MESSAGES/{PACKAGE_DOMAIN}.po")
    return [SOURCE_LANGUAGE, *sorted(path.parents[1].name for path in paths)]


def get_language() -> str:
    return _language


def activate_language(language: str) -> None:
    global _language
    if language not in (languages := list_languages()):
        raise ValueError(f"language must be one of {', '.join(languages)}, got {language!r}.")
    _language = language


@contextmanager
def use_language(language: str) -> Iterator[None]:
    previous = _language
    activate_language(language)
    try:
        yield
    finally:
        activate_language(previous)


def get_catalog_path(language: str, domain: str) -> Path:
    return LOCALE_DIRECTORY / language / "LC_MESSAGES" / f"{domain}.po"


@cache
def load_translations(language: str, domain: str = PACKAGE_DOMAIN) -> dict[str, str]:
    """Return the translations by English text, without fuzzy ones. Empty if there is no catalog."""
    path = get_catalog_path(language, domain)
    if not path.is_file():
        return {}
    from babel.messages.pofile import PoFileError, read_po  # slow, and English needs none

    try:
        with path.open(encoding="utf-8-sig") as file:
            catalog = read_po(file, abort_invalid=True)
    except (PoFileError, UnicodeError) as error:
        raise ValueError(f"{path} is not a valid UTF-8 catalog: {error}") from None
    return {
        CONTEXT_SEPARATOR.join(filter(None, [entry.context, str(entry.id)])): str(entry.string)
        for entry in catalog
        if entry.id and entry.string and not entry.fuzzy
    }


def gettext(message: str, /, **fields: object) -> str:
    """Return `message` in the active language, with any `fields` filled in by `str.format`."""
    text = load_translations(_language).get(message, message)
    if not fields:
        return text
    if text.isascii():
        return text.format(**fields)
    # Chinese has a space beside a Latin value, and none beside a Chinese one.
    formatted = SPACE_BESIDE_FIELD.sub(OPTIONAL_SPACE, text).format(**fields)
    return REDUNDANT_SPACE.sub("", formatted).replace(OPTIONAL_SPACE, " ")


def pgettext(context: str, message: str) -> str:
    """Return the translation of a message whose meaning depends on `context`."""
    return load_translations(_language).get(context + CONTEXT_SEPARATOR + message, message)


def gettext_noop(message: str) -> str:
    """Mark a constant for extraction. Pass it to `gettext` when it is displayed."""
    return message


def get_language_tag(language: str) -> str:
    """Return the BCP 47 tag, such as "zh-CN", which is the catalog's translation of "en"."""
    # Translators: your language's BCP 47 tag, for HTML and for the names of translated documents.
    return load_translations(language).get(gettext_noop("en"), language)


def get_language_name(language: str) -> str:
    # Translators: your language's own name, for the site's language switch.
    return load_translations(language).get(gettext_noop("English"), "English")


def join_sentences(sentences: Iterable[str]) -> str:
    """Join the non-empty sentences. Full-width punctuation includes its own space."""
    return SPACE_AFTER_FULL_WIDTH_PUNCTUATION.sub("", " ".join(filter(None, sentences)))
