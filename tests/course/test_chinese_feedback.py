"""Checks and progress in Chinese: the text is translated, and the outcome is that of English."""

import html
import json
import re

import nbformat
import pytest
from catalogs import find_numbers
from exercise_cells import get_cell_sources, get_edits, run_exercise_cell

import anchorviz as av
from anchorviz.course.exercises import EXERCISES
from anchorviz.course.grades import build_grades_csv
from anchorviz.course.grading import check as check_module
from anchorviz.course.grading.mistakes import list_mutants
from anchorviz.course.messages import translate_message
from anchorviz.course.puzzles import create_traffic_scene
from anchorviz.course.resources import get_resource_directory
from anchorviz.utils.i18n import activate_language

CHINESE_CHARACTER = re.compile(r"[\u4e00-\u9fff]")
ENGLISH_PHRASE = re.compile(r"[A-Za-z]{2,} [a-z]{2,}")
QUOTED_CODE_OR_EXCEPTION = re.compile(r"`.*?`|见第 \d+ 行：.*|\w+Error\b.*|.* must have shape .*")
ANSWER_COUNT = 3  # per exercise; test_hints_and_case_names_are_translated covers the other hints


def list_wrong_answers():
    rows = get_edits("WRONG")
    return [r[:3] for name in EXERCISES for r in [r for r in rows if r[0] == name][:ANSWER_COUNT]]


def list_titles(panels):
    if isinstance(panels, str):  # a caption
        return [panels]
    if isinstance(panels, av.Panel):
        return [panels.title]
    return [title for item in panels for title in list_titles(item)]


def find_english_phrases(text):
    return ENGLISH_PHRASE.findall(QUOTED_CODE_OR_EXCEPTION.sub("", text))


def is_chinese(text):
    return bool(CHINESE_CHARACTER.search(text)) and not find_english_phrases(text)


@pytest.mark.parametrize("name, old, new", list_wrong_answers())
def test_wrong_answer_has_the_same_outcome_in_chinese(name, old, new):
    source = get_cell_sources()[name].replace(old, new)
    english = run_exercise_cell(name, source)
    activate_language("zh")
    chinese = run_exercise_cell(name, source)
    assert (chinese.record, chinese.symbol) == (english.record, english.symbol)
    assert not chinese.passed and is_chinese(chinese.message), chinese.message
    assert find_numbers(chinese.message) == find_numbers(english.message)
    assert chinese.message.count("\n") == english.message.count("\n")
    assert len(chinese.panels) == len(english.panels)
    assert [title for title in list_titles(chinese.panels) if not is_chinese(title)] == []


@pytest.mark.parametrize("name", EXERCISES)
def test_solution_passes_in_chinese(name):
    activate_language("zh")
    assert run_exercise_cell(name, get_cell_sources()[name]).message == "回答正确。"


def test_hints_and_case_names_are_translated():
    texts = set()
    for exercise in EXERCISES.values():
        if isinstance(exercise, av.Exercise):
            texts |= {exercise.hint, *getattr(exercise, "cases", ())}
            texts |= {hint for mutant in list_mutants(exercise.mistakes) for hint in mutant.hints}
    activate_language("zh")
    assert [text for text in texts if text and not is_chinese(translate_message(text))] == []


@pytest.mark.parametrize("name, row_label", [("masks", "忽略样本"), ("loss_bug", "置信度")])
def test_mask_table_rows_are_translated(name, row_label):
    activate_language("zh")
    exercise = EXERCISES[name]
    arguments = next(iter(exercise.cases.values()))
    panel = exercise.picture("", *arguments, exercise.solution(*arguments))
    assert row_label in [getattr(mark, "text", None) for mark in panel.marks]


def test_unattempted_exercise_follows_the_language():
    for language, message in ("zh", "尚未作答。"), ("en", "Not attempted yet."):
        activate_language(language)
        assert repr(av.check("iou", ...)) == f"○ iou: {message}"


@pytest.mark.parametrize("name", [name for name in EXERCISES if name.endswith("_bug")])
def test_cause_stays_folded_in_chinese(name, monkeypatch):
    outputs = []
    monkeypatch.setattr(check_module, "publish_record", lambda _, data: outputs.append(data))
    monkeypatch.setattr(check_module, "display", lambda _: None)
    activate_language("zh")
    result = run_exercise_cell(name, get_cell_sources(solved=False)[name])
    result._ipython_display_()
    visible, folded = html.unescape(outputs[0]["text/html"]).split("<details>")
    assert "未通过的用例" in visible and "可能的原因" not in visible
    assert result.cause.startswith("可能的原因") and result.cause in folded
    assert is_chinese(folded)


def test_progress_is_translated_and_grades_are_not(tmp_path, capsys):
    directory = tmp_path / "student"
    directory.mkdir()
    record = {"anchorviz": {"exercise": "iou", "passed": True}}
    output = nbformat.v4.new_output("display_data", {"text/plain": ""}, metadata=record)
    cell = nbformat.v4.new_code_cell('av.check("iou", f)\nav.check("nms", g)', outputs=[output])
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), directory / "01.ipynb")
    (directory / "old.rar").touch()
    english_grades = build_grades_csv(tmp_path)
    activate_language("zh")
    assert build_grades_csv(tmp_path) == english_grades and "was not read" in english_grades
    av.progress(directory)
    assert capsys.readouterr().out.splitlines() == [
        "未读取 old.rar。请先解压这个压缩包。",
        "01 ✓ iou",
        "08 ○ nms",
        "共 2 题，已通过 1 题。",
    ]


def test_class_names_follow_the_language():
    path = get_resource_directory("data") / "scenes.json"
    names = [*json.loads(path.read_text(encoding="utf-8")), "street"]
    scenes = [*map(av.sample, names), create_traffic_scene(0)]
    activate_language("zh")
    assert all(is_chinese(label) for scene in scenes for label in scene.names.values())
    for name, english in zip(names, scenes):
        scene = av.sample(name)
        assert scene.name == name and scene.classes.tolist() == english.classes.tolist()
    coffee = av.sample("coffee")
    assert coffee.letterbox((64, 64)).label(0) == "杯子"
    activate_language("en")
    assert coffee.names == {0: "cup", 1: "saucer", 2: "spoon"}
