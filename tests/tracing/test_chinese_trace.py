"""A Chinese trace has the numbers of the English one, and Chinese source code fits its panel."""

import re
import textwrap

import pytest
import torch
import traced
from traced import get_highlighted_words, get_words, select_line, set_controls

import anchorviz as av
from anchorviz.drawing.style import SMALL_FONT_SIZE, measure_text
from anchorviz.tracing.source import format_comment
from anchorviz.tracing.text import wrap_code

CHINESE = re.compile("[\u4e00-\u9fff]")


def scale_boxes(boxes, 倍数):
    # boxes 的每一行是一个边界框（左上角和右下角），这里把四个坐标都乘以同一个倍数，再返回结果
    scaled = boxes * 倍数  # 广播：标量会扩展到张量的每一个元素上，所以不需要写循环
    名称 = "这是一个很长的字符串，其中没有任何空格，所以只能在两个汉字之间换行显示出来"
    return scaled, 名称


def read_steps(trace):
    """Return each step's caption, and its other text outside the source listing."""
    steps = []
    for step in range(trace.controls["step"].max + 1):
        set_controls(trace, step=step)
        texts = [word.text for item in trace.frame.display_lists[1:] for word in get_words(item)]
        for panel in trace.frame.panels:
            texts += [panel.title, *(entry.text for entry in panel.legend_entries)]
        steps.append((trace.caption, texts))
    return steps


def find_numbers(text):
    return sorted(re.findall(r"-?\d+(?:[.,]\d+)*", text))


@pytest.mark.parametrize("create_trace", [traced.trace_lesson_03, traced.trace_lesson_04])
def test_every_step_is_translated_with_the_same_numbers(create_trace):
    trace = create_trace()
    english_steps = read_steps(trace)
    av.set_language("zh")
    semantics = next(iter(trace.recordings.values())).semantics
    source, class_names = semantics.source, semantics.scene.names.values()
    comments = [line.lstrip("# ") for line in source.lines if line.lstrip().startswith("#")]
    code = " ".join(line for line in source.lines if not line.lstrip().startswith("#"))
    allowed_words = {*re.findall("[A-Za-z]{3,}", code), *class_names, "True", "False"}
    for (english_caption, english_texts), (caption, texts) in zip(english_steps, read_steps(trace)):
        assert CHINESE.search(caption) and find_numbers(caption) == find_numbers(english_caption)
        assert find_numbers(" ".join(texts)) == find_numbers(" ".join(english_texts))
        for comment in comments:
            caption = caption.replace(comment, "")
        assert set(re.findall("[A-Za-z]{3,}", " ".join([caption, *texts]))) <= allowed_words


def test_shape_menu_translates_its_label_and_keeps_its_value():
    av.set_language("zh")
    menu = traced.trace_lesson_04().controls["shape"]
    assert (menu.label, menu.value) == ("自动", "auto")


def test_chinese_source_fits_its_panel_and_is_highlighted():
    trace = select_line(av.trace(scale_boxes, torch.ones(3, 4), 2), "scaled =")
    listing = trace.frame.display_lists[0]
    english_width = traced.trace_lesson_03().frame.panels[0].size[0]
    assert english_width - SMALL_FONT_SIZE < listing.panel.size[0] <= english_width
    lines = [word.text for word in get_words(listing)]
    source_lines = trace.recordings[None].semantics.source.lines
    assert "".join(lines).replace(" ", "") == "".join(source_lines).replace(" ", "")
    assert not any(line.lstrip()[0] in "，：）" for line in lines)
    highlighted = "".join(word.text for word in get_highlighted_words(listing))
    assert highlighted.replace(" ", "") == source_lines[2].replace(" ", "")
    assert trace.caption.startswith(source_lines[1].lstrip("# ") + "。")


def test_chinese_string_fits_the_scalar_panel():
    trace = select_line(av.trace(scale_boxes, torch.ones(3, 4), 2), "名称 =")
    scalars = trace.frame.display_lists[1]
    words = get_words(scalars)
    assert len({word.y for word in words}) == len(words) > 1
    assert all(measure_text(word.text, mono=True) < scalars.panel.size[0] for word in words)


@pytest.mark.parametrize("column_count", [10, 21, 43])
def test_wrapped_lines_fit_in_any_script(column_count):
    english = "iou_map = iou_max.view(4, nGh, nGw)  # a per-anchor maximum"
    assert wrap_code(english, column_count) == textwrap.wrap(english, column_count)
    max_width = measure_text(" " * column_count, SMALL_FONT_SIZE, mono=True)
    for line in wrap_code(
        "x = f(y)  # 先求 IoU（交并比），再取每个锚框的最大值。" * 3, column_count
    ):
        assert measure_text(line, SMALL_FONT_SIZE, mono=True) <= max_width + 1e-6


@pytest.mark.parametrize(
    "comment, expected",
    [
        ("Step 3: clamp the centers", "Step 3: clamp the centers."),
        ("第 3 步：截断中心点", "第 3 步：截断中心点。"),
        ("gxy 的单位是单元格。", "gxy 的单位是单元格。"),
        ("print(gxy)", ""),
        ('print("中心点")', ""),
        ("gxy = gxy * 2  # 放大", ""),
    ],
)
def test_only_prose_comments_become_captions(comment, expected):
    assert format_comment(comment) == expected
