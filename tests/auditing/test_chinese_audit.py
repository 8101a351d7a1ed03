"""A Chinese audit or dataset summary has the numbers and the exported data of the English one."""

import re

import pytest
from PIL import Image

import anchorviz as av
from anchorviz.drawing.layout import flatten_panels
from anchorviz.drawing.marks import Boxes, Text

GRID = av.jde_grid((576, 320))
PERSON = [100, 100, 130, 190]
#: Matched; a duplicate; two that no anchor shape fits; one between anchor centers.
BOXES = [PERSON, PERSON, [240, 140, 336, 180], [400, 40, 560, 100], [289, 152, 295, 168]]


def create_report(rule=None):
    return av.audit([av.Scene(BOXES, (576, 320))] * 2, GRID, rule)


def find_numbers(text):
    return sorted(re.findall(r"\d+(?:[.,]\d+)*%?", text))


def find_english_words(text):
    return set(re.findall("[A-Za-z]{3,}", text)) - {"IoU", "JDE", "ATSS"}


def read_figure(figure):
    rows, *captions = figure.contents
    texts = [str(caption) for caption in captions if isinstance(caption, str)]
    for panel in flatten_panels(rows):
        texts += [panel.title, *(entry.text for entry in panel.legend_entries)]
        texts += [mark.text for mark in panel.marks if isinstance(mark, Text)]
    return " ".join(texts)


def read_report(report):
    texts = repr(report), repr(report.suggest()), report.explore().caption, report.browse().caption
    return [*texts, read_figure(report.show()), read_figure(report.worst())]


@pytest.mark.parametrize("rule", [av.jde, av.threshold])
def test_existing_report_is_translated_with_the_same_numbers(rule):
    report = create_report(rule)
    english_texts = read_report(report)
    av.set_language("zh")
    for english, chinese in zip(english_texts, read_report(report)):
        assert not find_english_words(chinese)
        assert find_numbers(chinese) == find_numbers(english)


def test_exported_data_and_bar_colors_do_not_depend_on_the_language(tmp_path):
    results = []
    for language in ("en", "zh"):
        av.set_language(language)
        report, path = create_report(av.threshold), tmp_path / f"{language}.csv"
        report.to_csv(path)
        marks = [
            mark for panel in flatten_panels(report.show().contents[0]) for mark in panel.marks
        ]
        styles = [(mark.appearance, mark.fill) for mark in marks if isinstance(mark, Boxes)]
        results.append((path.read_bytes(), report.causes, report.by_size, report.rule_name, styles))
    assert results[0] == results[1]


def test_user_names_are_not_translated():
    def positive(grid, scene):
        return av.jde(grid, scene).gt

    av.set_language("zh")
    scene = av.Scene(BOXES, (576, 320), classes=["auto"] * 5, name="unmatched")
    report = av.audit(scene, GRID, av.rule(positive))
    assert "positive" in report.verdict and "auto" in read_figure(report.show())
    assert "unmatched" in report.browse().caption


def test_model_warning_follows_the_language(ultralytics):
    model = ultralytics.nn.tasks.DetectionModel("yolo26n.yaml", nc=1, verbose=False)
    scene = av.Scene([[10, 10, 50, 60]], image=Image.new("RGB", (64, 64)))
    report = av.audit(scene, model, imgsz=64)
    av.set_language("zh")
    assert report.verdict.startswith("模型尚未训练")
    assert find_english_words(report.verdict) == {"YOLO"}
    assert report.one_to_one.rule_name == "YOLO one-to-one"


def test_dataset_summary_is_translated_and_its_notes_stay_english(tmp_path, capsys):
    (tmp_path / "a.txt").write_text("0 .5 .5 .2 .2\n0 .5 .5 0 .2\n0 .4 .4 .2 .2\n")
    english = av.load(tmp_path, size=(100, 100))
    english_summary = capsys.readouterr().out
    av.set_language("zh")
    chinese = av.load(tmp_path, size=(100, 100))
    summary = capsys.readouterr().out
    assert "a.txt 第 2 行" in summary and find_english_words(summary) == {"Dataset", "txt"}
    assert find_numbers(summary) == find_numbers(english_summary)
    assert (chinese.notes, chinese.examples) == (english.notes, english.examples)
    assert chinese.examples["box without area dropped"] == "a.txt line 2"
    assert repr(english) == summary.strip()
