"""Extracts the English messages, and updates and checks the gettext catalogs.

python tests/support/catalogs.py [LANGUAGE ...]  updates the catalogs, or starts a new language.
"""

import ast
import inspect
import json
import re
import sys
import unicodedata
from pathlib import Path

import nbformat
from babel.messages.catalog import Catalog
from babel.messages.extract import extract_from_dir
from babel.messages.pofile import read_po, write_po

import anchorviz as av
from anchorviz.course.editions import load_notebook
from anchorviz.course.translation import (
    FORMAT_FIELD,
    find_code_segments,
    find_text_segments,
    translate_text,
)
from anchorviz.matching.settings import get_settings
from anchorviz.utils.i18n import (
    PACKAGE_DOMAIN,
    get_catalog_path,
    get_language_tag,
    list_languages,
    load_translations,
)

ROOT = Path(__file__).parents[2]
NOTEBOOKS = {path.stem: path for path in sorted(ROOT.glob("notebooks/**/[!.]*.ipynb"))}
NOTEBOOKS = {name: path for name, path in NOTEBOOKS.items() if path.parent.name[0] != "."}
DOCUMENTS = {"README": ROOT / "README.md", "teaching": ROOT / "docs/teaching.md"}
TEXTS = {"glossary": ROOT / "notebooks/glossary.md", **DOCUMENTS}
DOMAINS = [PACKAGE_DOMAIN, *NOTEBOOKS, *TEXTS]
KEYWORDS = {"gettext": (1,), "gettext_noop": (1,), "pgettext": ((1, "c"), 2)}
METHODS = [("**.py", "python"), ("**.html", "jinja2.ext:babel_extract")]

MULTIPLIERS = {"thousand": 1e3, "million": 1e6, "billion": 1e9, "万": 1e4, "亿": 1e8}
NUMBER = re.compile(
    rf"((?<![\w-])-|(?<=[^\x00-\x7f])-|[A-Za-z]+|)(\d+(?:,\d{{3}})*(?:\.\d+)?)"
    rf" ?({'|'.join(MULTIPLIERS)}|%|)"
)
CODE_SPAN = re.compile(r"`[^`]+`|\$\$(?s:.*?)\$\$|\$[^$\n]+\$")
EQUATION_TEXT = re.compile(r"(?<=\\text\{)[^}]*")
LINK = re.compile(r"\]\(([^)]*)\)|(https?://[!-~]*[\w/])", re.ASCII)
MARKER = re.compile(r"<!--(?s:.*?)-->|</?(?:details|summary)\b[^>]*>")
BLOCK_SYNTAX = re.compile(r"^(?:#+ | *- | *\d+\. |> )|\|", re.MULTILINE)
EMPHASIS = re.compile(r"(?<![*\\])(\*\*?)(?=[^\s*])(.+?)(?<=\S)\1(?!\*)")


def find_control_names():
    """The parameters that become controls: the settings of rules, and the lessons' own."""
    rules = [getattr(av, path.stem) for path in ROOT.glob("anchorviz/matching/rules/[!_]*.py")]
    names = {name for rule in rules for name in get_settings(rule)}
    reserved = {*inspect.signature(av.Live).parameters, *inspect.signature(av.explore).parameters}
    for path in NOTEBOOKS.values():
        cells = [cell for cell in load_notebook(path, True).cells if cell.cell_type == "code"]
        for node in ast.walk(ast.parse("\n".join(cell.source for cell in cells))):
            if isinstance(node, ast.Call) and ast.unparse(node.func) in ("av.Live", "av.explore"):
                names |= {keyword.arg for keyword in node.keywords} - reserved - {None}
            elif isinstance(node, ast.FunctionDef) and "av.rule" in ast.unparse(node)[:9]:
                defaults = zip(reversed(node.args.args), node.args.defaults)
                names |= {parameter.arg for parameter, _ in defaults}
    return sorted(names)


def extract_package_messages(template):
    messages = extract_from_dir(
        ROOT / "anchorviz", METHODS, keywords=KEYWORDS, comment_tags=["Translators:"]
    )
    for file_name, _, text, comments, context in messages:
        template.add(text, None, [(file_name, 0)], auto_comments=comments, context=context)
    for name in find_control_names():
        template.add(name, context="control")
    for name in [*json.loads((ROOT / "data/scenes.json").read_bytes()), "street"]:
        template.add(name, context="sample")


def extract_notebook_messages(template, path):
    metadata = nbformat.read(path, 4).metadata
    display_words = metadata.get("anchorviz", {}).get("display_words", [])
    for solved in (True, False):
        for cell in load_notebook(path, solved).cells:
            if cell.cell_type == "code":
                for segment in find_code_segments(cell.source, display_words):
                    kind = "comment" if cell.source[segment.start] == "#" else "string"
                    template.add(segment.text, auto_comments=[f"Python {kind}"])
            else:
                for segment in find_text_segments(cell.source):
                    template.add(segment.text, auto_comments=["Markdown"])


def extract_template(domain):
    template = Catalog()
    if domain == PACKAGE_DOMAIN:
        extract_package_messages(template)
    elif domain in NOTEBOOKS:
        extract_notebook_messages(template, NOTEBOOKS[domain])
    else:
        for segment in find_text_segments(TEXTS[domain].read_text(encoding="utf-8")):
            template.add(segment.text, auto_comments=["Markdown"])
    return template


def read_catalog(language, domain):
    path = get_catalog_path(language, domain)
    if not path.exists():
        return Catalog(language, project="anchorviz", fuzzy=False, header_comment="#")
    with path.open(encoding="utf-8-sig") as file:
        return read_po(file, abort_invalid=True)


def write_catalog(catalog, path):
    for entry in catalog:  # Babel guesses these from a % or a brace, which prose also contains
        entry.flags -= {"python-format", "python-brace-format"}
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        write_po(file, catalog, width=0, ignore_obsolete=True, include_lineno=False)


def find_numbers(text):
    text = FORMAT_FIELD.sub("", CODE_SPAN.sub("", LINK.sub("", text)))
    return {
        (prefix, float(digits.replace(",", "")) * MULTIPLIERS.get(unit, 1), unit == "%")
        for prefix, digits, unit in NUMBER.findall(text)
    }


def is_punctuation(character):
    return unicodedata.category(character)[0] in "PS"


def has_broken_emphasis(text):
    """In CommonMark, `**预测：**为什么` is not bold: a letter follows the punctuation."""
    text = f" {CODE_SPAN.sub('`x`', text)} "
    for match in EMPHASIS.finditer(text):
        edges = [(match[2][0], text[match.start() - 1]), (match[2][-1], text[match.end()])]
        for inside, outside in edges:
            if is_punctuation(inside) and not (outside.isspace() or is_punctuation(outside)):
                return True
    return False


def compare_texts(english, translation, is_markdown=False):
    """Return a description of each way in which `translation` differs, and must not."""
    english, translation = (EQUATION_TEXT.sub("", text) for text in (english, translation))
    features = {
        "numbers": find_numbers,
        "placeholders": lambda text: set(FORMAT_FIELD.findall(text)),
        "braces": lambda text: text.count("{") - text.count("}"),
        "code spans": lambda text: set(CODE_SPAN.findall(text)),
        "links": lambda text: set(LINK.findall(text)),
        "spoiler markers": MARKER.findall,
    }
    if is_markdown:
        features["Markdown blocks"] = lambda text: BLOCK_SYNTAX.findall(CODE_SPAN.sub("", text))
        features["broken emphasis"] = has_broken_emphasis
    differences = []
    for name, find in features.items():
        expected, actual = find(english), find(translation)
        if expected != actual:
            detail = expected ^ actual if isinstance(expected, set) else (expected, actual)
            differences.append(f"{name} differ: {detail}")
    return differences


def check_catalog(catalog, template):
    """Return a description of each missing, stale or mismatched entry."""
    problems = []
    for source in template:
        entry = catalog.get(source.id, source.context)
        if not source.id:
            continue
        if entry is None or not entry.string.strip():
            differences = ["missing"]
        elif entry.fuzzy:
            differences = ["stale (fuzzy)"]
        else:
            differences = compare_texts(source.id, entry.string, "Markdown" in source.auto_comments)
        problems += [f"{difference}: {source.id[:70]!r}" for difference in differences]
    for entry in catalog:
        if entry.id and template.get(entry.id, entry.context) is None:
            problems.append(f"stale (not in the English source): {entry.id[:70]!r}")
    return problems


def get_document_path(path, language):
    return path.with_suffix(f".{get_language_tag(language)}.md")


def translate_document(domain, language):
    """Return a document's translation, whose links go to the other translated documents."""
    source = DOCUMENTS[domain].read_text(encoding="utf-8")
    text = translate_text(source, load_translations(language, domain))
    for path in DOCUMENTS.values():
        if path != DOCUMENTS[domain]:
            name = get_document_path(path, language).name
            text = text.replace(f"{path.name})", f"{name})")
    return text


def update_language(language):
    for domain in DOMAINS:
        catalog, template = read_catalog(language, domain), extract_template(domain)
        catalog.update(template, update_creation_date=False)
        write_catalog(catalog, get_catalog_path(language, domain))
        for problem in check_catalog(catalog, template):
            print(f"{language}/{domain}: {problem}")
    for domain, path in DOCUMENTS.items():
        text = translate_document(domain, language)
        get_document_path(path, language).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    for language in sys.argv[1:] or list_languages()[1:]:
        update_language(language)
