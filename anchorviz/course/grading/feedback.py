"""The feedback on an incorrect answer."""

from collections.abc import Sequence
from typing import NamedTuple

from ...drawing.plots import Drawable
from ...utils.i18n import gettext_noop


class Feedback(NamedTuple):
    message: str
    panels: Sequence[Drawable] = ()  # the arguments of `show`
    cause: str = ""  # the end of `message` that names the bug, if there is one


NOT_ATTEMPTED = Feedback(gettext_noop("Not attempted yet."))
