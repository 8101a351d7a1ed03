"""Text that is created before it is displayed, possibly in another language."""

from collections.abc import Iterator, Mapping
from typing import Self

from ..utils.i18n import gettext


class DeferredMessage(str):
    """An English message that keeps its template and fields for `translate_message`."""

    template: str
    fields: dict[str, object]

    def __new__(cls, template: str, /, **fields: object) -> Self:
        message = super().__new__(cls, template.format(**fields) if fields else template)
        message.template, message.fields = template, fields
        return message


def translate_message(message: str) -> str:
    """Return a `DeferredMessage`, or a constant from `gettext_noop`, in the active language."""
    if isinstance(message, DeferredMessage):
        return gettext(message.template, **message.fields)
    return gettext(message)


class TranslatedNames(Mapping[int, str]):
    """Class names by class ID. They are translated on access, so a scene can be cached."""

    def __init__(self, source_names: Mapping[int, str]) -> None:
        self.source_names = source_names  # in English, as in pretrained models

    def __getitem__(self, class_id: int) -> str:
        return gettext(self.source_names[class_id])

    def __iter__(self) -> Iterator[int]:
        return iter(self.source_names)

    def __len__(self) -> int:
        return len(self.source_names)

    def __repr__(self) -> str:
        return repr(dict(self))
