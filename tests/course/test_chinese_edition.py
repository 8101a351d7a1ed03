"""The Chinese edition has the English code, runs, and displays Chinese."""

import ast
import re
from unittest import mock

import nbformat
import pytest
from lesson_cells import NOTEBOOKS
from matplotlib.text import Text
from notebook_factory import create_markdown, write_lesson
from site_pages import open_browser
from student import Student, editions

import anchorviz as av
from anchorviz.course import cli
from anchorviz.course.grading import record
from anchorviz.course.site.execution import execute_notebook
from anchorviz.course.translation import find_code_segments, translate_code
from anchorviz.drawing.frame import Frame
from anchorviz.drawing.marks import TextRun
from anchorviz.utils.i18n import gettext

LESSONS = [path.name[:2] for path in NOTEBOOKS] + ["cl", "wo"]  # the class and the worksheets
CHINESE = re.compile("[一-鿿]")
ENGLISH_PHRASE = re.compile(r"(?<![\w.(=（`\"'])[A-Za-z][a-z]+ [a-z]{2,}(?![\w(=])")
REMOVE_SYSTEM_FONTS = """from matplotlib.font_manager import fontManager
fontManager.ttflist = [font for font in fontManager.ttflist if "mpl-data" in font.fname]"""
SET_LANGUAGE = 'av.set_language("zh")'


pytestmark = pytest.mark.usefixtures("reset_kernel_state")


class TextRemover(ast.NodeTransformer):
    def visit_Constant(self, node):
        return ast.Constant("") if isinstance(node.value, str) else node

    def visit_JoinedStr(self, node):
        fields = {ast.dump(part) for part in node.values if isinstance(part, ast.FormattedValue)}
        return ast.Constant(str(sorted(fields)))


def dump_code(source):
    return ast.dump(TextRemover().visit(ast.parse(source.replace(SET_LANGUAGE, ""))))


@pytest.mark.parametrize("solved", [False, True])
def test_editions_differ_only_in_text(solved):
    for lesson, notebook in editions(solved).items():
        translated = editions(solved, "zh")[lesson]
        assert translated.metadata == notebook.metadata
        for english, chinese in zip(notebook.cells, translated.cells, strict=True):
            if english.cell_type == "code":
                assert dump_code(chinese.source) == dump_code(english.source)
                assert (SET_LANGUAGE in chinese.source) == ("import anchorviz" in english.source)
                assert chinese.outputs == []
            else:
                assert CHINESE.search(chinese.source), chinese.source
                assert chinese.source.count("<details>") == english.source.count("<details>")


@pytest.fixture
def displayed_texts(monkeypatch):
    """Every text of a laid-out figure except code, and every text of a matplotlib plot."""
    texts = set()

    def initialize_frame(frame, *args, initialize=Frame.__init__, **options):
        initialize(frame, *args, **options)
        runs = [run for run in frame.primitives if isinstance(run, TextRun)]
        texts.update(run.text for run in runs if not run.mono)

    def set_text(artist, text, set_text=Text.set_text):
        set_text(artist, text)
        if artist.get_parse_math() if hasattr(artist, "_parse_math") else False:
            texts.add(str(text))

    monkeypatch.setattr(Frame, "__init__", initialize_frame)
    monkeypatch.setattr(Text, "set_text", set_text)
    return texts


@pytest.mark.parametrize("lesson", LESSONS)
def test_solved_lesson_runs_in_chinese(lesson, displayed_texts, capsys):
    student = Student(lesson, solved=True, language="zh")
    student.shorten_training()
    student.run_all()
    for live, source, _ in student.widgets:
        for control in live.controls.values():
            options = getattr(control, "_options_values", None)
            control.value = options[-1] if options else getattr(control, "max", True)
            assert not live.error, source
            displayed_texts.update([control.description, *getattr(control, "_options_labels", [])])
    check_count = sum(source.count("av.check(") for source in student.cells)
    assert [result.passed for result in record.latest_records.values()] == [True] * check_count
    printed_lines = capsys.readouterr().out.splitlines()
    displayed_texts.update(line for line in printed_lines if '"""' not in line)  # a kernel's source
    assert sum(bool(CHINESE.search(text)) for text in displayed_texts) >= 5
    assert [text for text in displayed_texts if ENGLISH_PHRASE.search(text)] == []


def test_colab_notebook_draws_chinese_without_installed_fonts(tmp_path):
    cli.main([str(tmp_path), "--lang", "zh", "--solved", "--colab", "course.whl"])
    notebook = nbformat.read(tmp_path / "02_anchors.ipynb", 4)
    assert "# 术语表" in notebook.cells[-1].source
    notebook.cells[0].source = REMOVE_SYSTEM_FONTS  # in place of the installation
    plot = "import matplotlib.pyplot as plt\nplt.title('锚框', weight='bold')\nplt.show()"
    notebook.cells.append(nbformat.v4.new_code_cell(f"{plot}\nprint(plt.rcParams['font.family'])"))
    execute_notebook(notebook, tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert outputs[-1].text == "['DejaVu Sans', 'anchorviz Sans SC']\n"
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []


def test_grades_are_equal_in_both_languages(tmp_path, capsysbinary):
    for language in ("en", "zh"):
        notebook = nbformat.from_dict(editions(False, language)["01"])
        exercises = [cell for cell in notebook.cells if '"predict_iou"' in cell.source]
        exercises[0].source = re.sub(r"= \.\.\.", "= 1 / 3", exercises[0].source)
        notebook.cells = [cell for cell in notebook.cells if "import anchorviz" in cell.source]
        notebook.cells += exercises
        (tmp_path / language).mkdir()
        nbformat.write(execute_notebook(notebook, tmp_path), tmp_path / language / "01.ipynb")
    cli.main([str(tmp_path), "--grades"])
    header, english, chinese = capsysbinary.readouterr().out.decode("utf-8-sig").splitlines()
    assert dict(zip(header.split(","), chinese.split(",")))["predict_iou"] == "1"
    assert english.removeprefix("en") == chinese.removeprefix("zh")


@pytest.mark.parametrize("language, tags", [("en", ["en", "zh-CN"]), ("zh", ["zh-CN", "en"])])
def test_site_switches_language_on_every_page(tmp_path, monkeypatch, language, tags):
    text = create_markdown("## Summary\n\n<!-- spoiler -->\nSix.")
    for name in ("02_anchors.ipynb", "teachers/worksheets.ipynb"):
        write_lesson(tmp_path / "source" / name, text)
    monkeypatch.setattr(cli, "get_resource_directory", lambda _: tmp_path / "source")
    cli.main([str(tmp_path / "site"), "--handouts", "--solved", "--lang", language])
    with open_browser() as open_page:
        for name in ("index.html", "teachers/worksheets.html", "02_anchors.html"):
            with open_page(tmp_path / "site" / name) as page:
                for tag in [*tags, tags[0]]:
                    assert page.locator("html").get_attribute("lang") == tag
                    assert page.url.endswith(name)
                    badge = page.locator(".badge").inner_text()
                    assert badge == ("With answers" if tag == "en" else "含答案")
                    page.locator("a.language").click()
                    page.wait_for_load_state()

    # A student site in the other language leaves no page with answers.
    cli.main([str(tmp_path / "site"), "--handouts", "--lang", "zh" if language == "en" else "en"])
    pages = [path.read_text("utf-8") for path in (tmp_path / "site").rglob("*.html")]
    assert len(pages) == 4 and not any('data-edition="solved"' in page for page in pages)


CODE = '''\
def describe(box):
    """Name the box."""
    # Two lines of
    # one comment.
    assert box, "No box given"
    return av.draw("é", f"box {box['a b']:.2f} " f"at {{0}}", "focus", legend="anchor")  # a note'''


def test_only_comments_and_displayed_strings_are_translated():
    texts = [segment.text for segment in find_code_segments(CODE)]
    template = "box {box['a b']:.2f} at {{0}}"
    assert texts == ["Name the box.", "Two lines of\none comment.", template, "anchor", "a note"]
    chinese = ["命名。", "一\n二\n三", "\"框\\{{0}}\n{box['a b']:.2f}", "锚框", "注"]
    source = translate_code(CODE, dict(zip(texts, chinese)), [], "zh")
    namespace = {"av": mock.Mock()}
    exec(source, namespace)
    namespace["describe"]({"a b": 1})
    namespace["av"].draw.assert_called_with("é", '"框\\{0}\n1.00', "focus", legend="锚框")
    assert "    # 一\n    # 二\n    # 三\n" in source and namespace["describe"].__doc__ == "命名。"


def test_space_remains_only_beside_a_latin_field():
    av.set_language("zh")
    message = "Its {metric} is 0 with every anchor."
    assert " IoU " in gettext(message, metric="IoU")
    assert re.search("[一-鿿]对齐 度量[一-鿿]", gettext(message, metric="对齐 度量"))


def test_unknown_language_is_refused():
    with pytest.raises(ValueError, match="one of en, zh, got 'cn'"):
        av.set_language("cn")


def test_sample_title_and_threshold_label_are_translated(displayed_texts):
    av.set_language("zh")
    scene = av.sample("coffee")
    av.show(scene, av.histogram(av.greedy(scene.boxes, scene)))
    assert {"咖啡", "阈值 0.5"} <= displayed_texts
    assert scene.name == "coffee"  # autosave files are keyed by it
