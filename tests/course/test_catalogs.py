"""The catalogs are complete and agree with the English text. `make translations` updates them."""

import shutil

import catalogs
import nbformat
import pytest
from babel.messages.catalog import Catalog
from fontTools.ttLib import TTFont

from anchorviz.course.cli import main
from anchorviz.utils import i18n

LANGUAGES = i18n.list_languages()[1:]
ENGLISH = (
    "<details>\n**Predict:** A6 has -1 or {count} of 54,264 at `fg=0.5`; $x_2$, [2 million](a.md)."
)
CHINESE = "<details>\n**预测**：在 `fg=0.5` 时，54,264 个中 A6 有 {count} 个或 -1；"
CHINESE += "$x_2$，[200 万](a.md)。"


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("domain", catalogs.DOMAINS)
def test_catalog_is_complete_and_current(language, domain):
    template = catalogs.extract_template(domain)
    assert len(template) > 10
    assert catalogs.check_catalog(catalogs.read_catalog(language, domain), template) == []


@pytest.mark.parametrize("language", LANGUAGES)
def test_documents_are_current_and_no_catalog_is_unused(language):
    for domain, path in catalogs.DOCUMENTS.items():
        stored = catalogs.get_document_path(path, language).read_text(encoding="utf-8")
        assert stored == catalogs.translate_document(domain, language)
    paths = (i18n.LOCALE_DIRECTORY / language).rglob("*.po")
    assert {path.stem for path in paths} == set(catalogs.DOMAINS)


def test_bundled_font_has_every_chinese_character():
    code_points = TTFont(i18n.LOCALE_DIRECTORY / "zh/anchorvizSansSC.otf").getBestCmap()
    for domain in catalogs.DOMAINS:
        text = "".join(i18n.load_translations("zh", domain).values())
        assert {
            char for char in text if ord(char) >= 0x2E80 and ord(char) not in code_points
        } == set()


@pytest.mark.parametrize(
    "old, new, problem",
    [
        ("54,264", "54,246", "numbers"),
        ("A6", "A7", "numbers"),
        ("-1", "1", "numbers"),
        ("200 万", "20 万", "numbers"),
        ("{count}", "{total}", "placeholders"),
        ("{count}", "{count}}", "braces"),
        ("fg=", "bg=", "code spans"),
        ("x_2", "x_3", "code spans"),
        ("a.md", "b.md", "links"),
        ("<details>", "", "spoiler markers"),
        ("。", "。<!-- end -->", "spoiler markers"),
        ("\n", "\n- ", "Markdown blocks"),
        ("**：", "：**", "broken emphasis"),
    ],
)
def test_mismatched_translation_is_reported(old, new, problem):
    assert catalogs.compare_texts(ENGLISH, CHINESE, is_markdown=True) == []
    [difference] = catalogs.compare_texts(ENGLISH, CHINESE.replace(old, new), is_markdown=True)
    assert difference.startswith(problem)


def test_missing_and_stale_entries_are_reported():
    template, catalog = Catalog(), Catalog("zh")
    for text in ("absent", "empty", "fuzzy", "current"):
        template.add(text)
    catalog.add("empty", "")
    catalog.add("fuzzy", "旧", flags=["fuzzy"])
    catalog.add("current", "新")
    catalog.add("deleted", "删")
    assert catalogs.check_catalog(catalog, template) == [
        "missing: 'absent'",
        "missing: 'empty'",
        "stale (fuzzy): 'fuzzy'",
        "stale (not in the English source): 'deleted'",
    ]


@pytest.mark.parametrize("encoding, newline", [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_third_language_needs_only_catalogs(tmp_path, monkeypatch, encoding, newline):
    locale = shutil.copytree(i18n.LOCALE_DIRECTORY, tmp_path / "locale")
    monkeypatch.setattr(i18n, "LOCALE_DIRECTORY", locale)
    translations = {
        "messages": ("Correct.", "Très bien."),
        "02_anchors": ("## Summary", "## Résumé"),
    }
    (locale / "fr/LC_MESSAGES").mkdir(parents=True)
    for domain, (english, french) in translations.items():
        text = f'msgid "{english}"\nmsgstr "{french}"\n'
        i18n.get_catalog_path("fr", domain).write_text(text, encoding, newline=newline)
    i18n.load_translations.cache_clear()
    main([str(tmp_path / "course"), "--lang", "fr", "--no-launch"])
    cells = nbformat.read(tmp_path / "course/02_anchors.ipynb", 4).cells
    text = "\n".join(cell.source for cell in cells)
    assert "## Résumé" in text and 'av.set_language("fr")' in text and "## Read next" in text
    with i18n.use_language("fr"):
        assert i18n.gettext("Correct.") == "Très bien."


@pytest.mark.parametrize("content", [b'msgid "a"\nmsgstr "b"\nstray', 'msgid "锚框"'.encode("gbk")])
def test_damaged_catalog_is_named(tmp_path, monkeypatch, content):
    (tmp_path / "damaged.po").write_bytes(content)
    monkeypatch.setattr(i18n, "get_catalog_path", lambda *_: tmp_path / "damaged.po")
    with pytest.raises(ValueError, match="damaged.po is not a valid UTF-8 catalog"):
        i18n.load_translations("zh", "damaged")
