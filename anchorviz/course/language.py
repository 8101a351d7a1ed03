"""`av.set_language`."""

import matplotlib

from ..drawing.fonts import find_fonts
from ..utils.i18n import SOURCE_LANGUAGE, activate_language


def set_language(language: str) -> None:
    """Choose the language of figures, controls, reasons and feedback, from this call on.

    Exceptions stay in English. A language other than English also sets matplotlib's
    `font.family`, so that your own plots can show its characters.

    Args:
        language: "en" (the default) or "zh" (Simplified Chinese).

    Raises:
        ValueError: There is no catalog for `language`.
    """
    activate_language(language)
    if language != SOURCE_LANGUAGE:
        matplotlib.rcParams["font.family"] = find_fonts()
