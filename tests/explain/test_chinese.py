"""Chinese reasons, figures and widgets have no English words, and the numbers of the English."""

import functools
import pickle
import re

import ipywidgets
import pytest
import torch
from every_rule import RULES, create_dynamic_rules
from looking import get_frame_texts, get_sent_frame, send_event

import anchorviz as av
from anchorviz.drawing.frame import Frame
from anchorviz.drawing.hit_testing import list_focusable
from anchorviz.drawing.marks import TextRun
from anchorviz.drawing.plots import arrange_rows
from anchorviz.explain.causes import CAUSES
from anchorviz.utils.i18n import activate_language, gettext

ALLOWED_WORDS = {
    *["GT", "IoU", "CIoU", "GIoU", "JDE", "ATSS", "SimOTA", "DETR", "torchvision"],
    *["gt", "fg", "bg", "tconf", "tbox", "tid", "av.Match.from_targets"],
    *["Python", "Shift", "Enter", "Esc", "Delete"],
}
SETTING_VALUE = re.compile(r"\b(threshold|identity)[= ]\d")
NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
GT_BOXES = [[4, 4, 24, 48], [4, 4, 24, 48], [50, 9, 53, 12], [40, 50, 90, 56], [99, 9, 111, 21]]
GRID = av.grid((96, 64), [8, 16], [[(6, 14), (12, 12)], [(20, 44)]])
SCENE = av.Scene([*GT_BOXES, [70, 9, 70, 20], [0, 0, 0, 0]], (96, 64), crowd=[[60, 20, 96, 48]])
FEW_ANCHORS = [[4, 4, 24, 44], [4, 4, 24, 44], [4, 4, 24, 24], [60, 30, 70, 40], [30, 0, 40, 9]]


pytestmark = pytest.mark.usefixtures("reset_kernel_state")  # av.label autosaves


def assert_translated(get_texts):
    """Call `get_texts` in English, in Chinese and in English again, and compare the results."""
    english_texts = get_texts()
    activate_language("zh")
    chinese_texts = get_texts()
    activate_language("en")
    assert english_texts and get_texts() == english_texts
    for english, chinese in zip(english_texts, chinese_texts, strict=True):
        words = re.findall(r"[A-Za-z][A-Za-z_.]*[A-Za-z]", SETTING_VALUE.sub("", chinese))
        assert set(words) <= ALLOWED_WORDS, chinese
        assert sorted(NUMBER.findall(chinese)) == sorted(NUMBER.findall(english)), chinese
        assert not re.search("[。；：] ", chinese), chinese


def list_reasons(match):
    anchors = [*range(0, len(match.gt), 1 + len(match.gt) // 8), int(match.gt.argmax())]
    reasons = [match.why(anchor=anchor) for anchor in anchors]
    reasons += [match.why(object=index) for index in range(len(match.scene.boxes))]
    return [*match.steps, *match.warnings, *reasons]


def list_figure_texts(create_figure):
    """Return the drawn text, the caption, and some tooltips and explanations of each panel."""
    rows, caption = arrange_rows(create_figure())
    frame = Frame(rows, width=1400)
    runs = [primitive for primitive in frame.primitives if isinstance(primitive, TextRun)]
    texts = ["/".join(run.text for run in runs), frame.append_warnings(caption)]
    for index, display_list in enumerate(frame.display_lists):
        items = list_focusable(display_list, index)
        for focus in items[:: 1 + len(items) // 5]:
            texts += [frame.get_summary(focus), frame.get_explanation(focus)]
    return texts


def list_widget_texts(widget):
    frame, children = get_sent_frame(widget), widget.bar.children
    buttons = [child.description for child in children if isinstance(child, ipywidgets.Button)]
    hints = [frame[key] for key in ("caption", "hint", "keyHint")]
    texts = [*buttons, *hints, *widget.canvas.texts.values(), *widget.unrecordable]
    return ["/".join(get_frame_texts(widget)), *texts]


@pytest.mark.parametrize("rule", [*RULES, *create_dynamic_rules(GRID, SCENE)])
def test_existing_match_follows_the_active_language(rule):
    match = rule(GRID, SCENE)
    first_step = match.at(1)
    assert_translated(lambda: list_reasons(match) + list_reasons(first_step))
    assert_translated(lambda: list_figure_texts(lambda: [match, av.histogram(match)]))


def test_cause_names_and_sentences_are_translated():
    fields = {"x": 1, "y": 2, "width": 3, "height": 4, "counts": "k=9"}
    assert_translated(lambda: [gettext(text, **fields) for text in [*CAUSES, *CAUSES.values()]])


def test_warnings_follow_the_active_language():
    grid, scene = av.grid((96, 64), 8, [(12, 12)]), av.Scene([[4, 4, 16, 16]], (96, 64))
    with pytest.warns(UserWarning):
        bare_match = av.Match(grid, scene, torch.zeros(len(grid), dtype=torch.long))
    tconf, tid = torch.ones(len(grid)), torch.zeros(len(grid))
    target_match = av.Match.from_targets(grid, scene, tconf, torch.zeros(len(grid), 4), tid)
    for match in pickle.loads(pickle.dumps([bare_match, target_match])):
        assert match.warnings
        assert_translated(functools.partial(list_reasons, match))


FIGURES = {
    "scene": lambda: SCENE,
    "grid": lambda: [GRID, av.grid(SCENE, 16, [(20, 44)])],
    "focus": lambda: av.draw(av.jde(GRID, SCENE), focus=("object", 3)),
    "matrix": lambda: av.matrix(av.jde(FEW_ANCHORS, SCENE)),
    "lanes": lambda: av.lanes(av.jde(FEW_ANCHORS, SCENE)),
    "undecided": lambda: av.Match(FEW_ANCHORS, SCENE),
    "one_by_one": lambda: av.one_by_one(av.greedy(FEW_ANCHORS, SCENE)),
    "disagreements": lambda: av.disagreements(av.jde(GRID, SCENE), av.greedy(GRID, SCENE)),
    "metric mosaic": lambda: av.mosaic(av.task_aligned(GRID, SCENE)),
    "state mosaic": lambda: av.mosaic(av.jde(GRID, SCENE), "state"),
    "maps": lambda: av.maps(av.points(SCENE, 16), torch.arange(24)),
}


@pytest.mark.parametrize("name", FIGURES)
def test_figure_is_translated(name):
    assert_translated(lambda: list_figure_texts(FIGURES[name]))


WIDGETS = {
    "play": lambda: av.play(av.greedy(FEW_ANCHORS, GT_BOXES[:3]), step=1),
    "explore": lambda: av.explore(av.hungarian, GRID, SCENE).pin(("object", 0)),
    "label": av.label,
}


@pytest.mark.parametrize("name", WIDGETS)
def test_widget_is_translated(name):
    assert_translated(lambda: list_widget_texts(WIDGETS[name]()))


def test_control_has_a_chinese_label_and_an_english_key():
    activate_language("zh")
    widget = av.explore(av.jde, GRID, SCENE)
    assert list(widget.values()) == ["fg", "bg", "identity"]
    assert widget.controls["fg"].description == "正样本阈值 fg"


def test_data_values_stay_english():
    activate_language("zh")
    match = av.task_aligned(GRID, SCENE)
    assert (match.rule, match.measure) == ("task-aligned", "alignment")


def test_user_text_is_not_translated():
    activate_language("zh")
    gt, values = torch.tensor([0, -1, -1, -1, -1]), av.iou(FEW_ANCHORS, SCENE)
    options = {"reasons": {"positive": [0]}, "otherwise": "negative", "measure": ("value", values)}
    match = av.Match(FEW_ANCHORS, SCENE, gt, rule="prediction", **options)
    assert (match.steps[0], match.steps[-1]) == ("positive", "negative")
    assert "value" in match.why(anchor=0) and av.draw(match).title.startswith("prediction")


def test_bar_colors_do_not_depend_on_the_language():
    def get_bar_opacities():
        labels = [gettext(label) for label in ("unmatched", "positive", "negative")]
        panel = av.bars("", dict.fromkeys(labels, (1, "")))
        return [mark.fill for mark in panel.marks if getattr(mark, "fill", 0)]

    expected = get_bar_opacities()
    activate_language("zh")
    assert get_bar_opacities() == expected and len(set(expected)) == 3


def test_input_method_text_names_the_selected_box():
    annotator = av.label()
    send_event(annotator, "sketch", box=[50, 50, 150, 150])
    send_event(annotator, "text", text="行人")
    send_event(annotator, "text", text="0")  # as a key, this would reset the zoom
    assert annotator.scene.label(0) == annotator.name_field.value == "行人0"
