"""Chinese text: the choice of font, missing characters, and line breaks."""

import random
import warnings

import pytest
from looking import Screenshot

import anchorviz as av
from anchorviz.drawing import fonts
from anchorviz.drawing.style import measure_text, wrap_text

SENTENCE = (
    "锚框 17 是正样本，分配给 GT 0（航天飞机），IoU 为 0.532；按“下一步”（Next）查看 task_aligned。"
)


def test_simplified_chinese_precedes_other_regions(monkeypatch):
    regional = [f"Noto Sans CJK {region}" for region in ("HK", "JP", "SC")]
    monkeypatch.setattr(fonts.font_manager, "get_font_names", lambda: regional)
    assert fonts.find_fonts.__wrapped__()[1] == "Noto Sans CJK SC"
    regional.pop()
    assert fonts.find_fonts.__wrapped__()[1] == "anchorviz Sans SC"


def test_missing_characters_give_one_warning_and_no_empty_boxes():
    fonts.warn_of_missing_font.cache_clear()
    scene = av.Scene([[0, 0, 9, 9]], (30, 30), classes=["猫\U00013000\U00013001"])
    with warnings.catch_warnings(record=True, action="always") as caught:
        texts = [Screenshot(av.show(scene)).texts for _ in range(2)]
    assert texts == [["0 猫??"]] * 2
    assert ["No installed font" in str(warning.message) for warning in caught] == [True]


@pytest.mark.parametrize("width", random.Random(0).sample(range(110, 600), 40))
def test_chinese_wraps_between_characters(width):
    lines = wrap_text(SENTENCE * 3, width)
    assert "".join(lines).replace(" ", "") == (SENTENCE * 3).replace(" ", "")
    assert all(measure_text(line) <= width for line in lines)
    assert all(measure_text(line) > width - 110 for line in lines[:-1])
    assert not any(line[0] in "，。；）”" or line[-1] in "（“" for line in lines)
    assert sum(line.count("0.532") + line.count("task_aligned") for line in lines) == 6
