"""The `anchorviz` command. Slow imports are deferred to the options that need them."""

import argparse
import sys
from importlib.metadata import version
from pathlib import Path

import nbformat

from ..utils.i18n import SOURCE_LANGUAGE, list_languages, load_translations, use_language
from .colab import adapt_for_colab
from .editions import GLOSSARY, build_edition, is_for_teachers
from .notebook_assets import collect_assets
from .output_directory import OutputDirectory
from .resources import get_resource_directory
from .translation import translate_text


def create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="anchorviz",
        description="Copy the anchorviz course into a directory, and open it in JupyterLab. "
        "A file that you have changed is always kept, so it is safe to run again.",
        epilog="Options after -- go to JupyterLab, as in: anchorviz DIR -- --port=9000. "
        "Set ANCHORVIZ_DEVICE=cpu to compute on the CPU even if there is a GPU.",
    )
    add = parser.add_argument
    add("directory", metavar="DIR", type=Path, help="the output directory")
    add("--solved", action="store_true", help="write the edition with all the answers")
    add("--lang", choices=list_languages(), default=SOURCE_LANGUAGE, help="zh is Chinese")
    add("--from", dest="source", metavar="SOURCE_DIR", type=Path, help="use your own notebooks")
    add("--no-launch", action="store_true", help="copy, but do not open JupyterLab")
    add("--no-browser", action="store_true", help="print JupyterLab's URL, and do not open it")
    add("--version", action="version", version=f"anchorviz {version('anchorviz')}")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--handouts", action="store_true", help="write the static site: web pages and slides")
    add("--colab", metavar="SOURCE", help="start each lesson with a cell that installs SOURCE")
    add("--grades", action="store_true", help="print CSV: a row per submission in DIR")
    return parser


def write_edition(
    args: argparse.Namespace, directory: Path, language: str, other_sites: dict[str, str]
) -> Path:
    """Write one language of the edition that `args` select. Return its first lesson's path."""
    source = (args.source or get_resource_directory("notebooks")).expanduser()
    if source.resolve() == directory.resolve():
        raise ValueError(f"{directory} holds the originals. Choose another output directory.")
    notebooks = build_edition(source, args.solved, language)
    # The course's own lessons name files that they create, which are not assets.
    assets = collect_assets(notebooks if args.source else {}, source, directory, args.solved)
    if GLOSSARY in assets and (translations := load_translations(language, "glossary")):
        assets[GLOSSARY] = translate_text(assets[GLOSSARY].decode(), translations).encode()
    if args.colab is not None:
        for notebook in notebooks.values():
            adapt_for_colab(notebook, args.colab, assets.get(GLOSSARY, b"").decode("utf-8-sig"))
    output = OutputDirectory(directory)
    if not args.solved and output.digests:
        solved_notebooks = build_edition(source, solved=True) if args.source else {}
        solved_names = {*collect_assets(solved_notebooks, source, directory, solved=True)}
        solved_names |= {name for name in output.digests if is_for_teachers(name)}
        output.remove_unmodified(solved_names - assets.keys(), "it belongs to the solved edition")
    if args.handouts:
        from .site.builder import write_site

        title = source.resolve().name if args.source else None
        with use_language(language):
            write_site(notebooks, assets, output, title, args.solved, other_sites)
    else:
        files = {name: nbformat.writes(notebook).encode() for name, notebook in notebooks.items()}
        output.write_files(files | assets)
    if not args.solved and (names := output.find_solved_files()):
        print(f"Warning: these files in {directory} still hold the answers:", file=sys.stderr)
        print(*(f"  {name}" for name in names), sep="\n", file=sys.stderr)
    return directory / next(iter(notebooks))


def write_multilingual_site(args: argparse.Namespace, root: Path) -> None:
    """Write the site of `args.lang` in `root`, and each other language's in a subdirectory."""
    if (root / args.lang).is_dir():  # left by a run with another --lang, perhaps with answers
        previous = OutputDirectory(root / args.lang)
        previous.remove_unmodified(previous.digests, "it is replaced by the main site")
    urls = {args.lang: ""} | {name: f"{name}/" for name in list_languages() if name != args.lang}
    for language, url in urls.items():
        root_url = "../" if url else ""
        other_sites = {name: root_url + urls[name] for name in urls if name != language}
        write_edition(args, root / url, language, other_sites)


def main(argv: list[str] | None = None) -> None:
    argv = sys.argv[1:] if argv is None else argv
    separator_index = argv.index("--") if "--" in argv else len(argv)
    parser = create_parser()
    args = parser.parse_args(argv[:separator_index])
    try:
        if args.grades:
            from .grades import build_grades_csv

            sys.stdout.buffer.write(build_grades_csv(args.directory, args.source).encode())
            return
        directory = args.directory.expanduser()
        if args.handouts and not args.source:
            write_multilingual_site(args, directory)
            return
        first_lesson = write_edition(args, directory, args.lang, other_sites={})
    except ValueError as error:
        parser.exit(1, f"anchorviz: {error}\n")
    except OSError as error:
        parser.exit(1, f"anchorviz: cannot use {args.directory}: {error}\n")
    if not (args.no_launch or args.handouts or args.colab):
        from .server import launch_lab

        launch_lab(first_lesson, ["--no-browser"] * args.no_browser + argv[separator_index + 1 :])
