"""The README and the guides run, on drawn files. The reference's examples must at least parse.

A `console` block's output must be what the command prints, but for its figures. `...` is any lines.
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer
from playground import draw_playground
from rig import served

import sportlens
from sportlens.cli import app
from sportlens.evaluation.attributes import read_attributes
from sportlens.monitor.sources import Sources
from sportlens.training.recipe import load_recipe

ROOT = Path(__file__).parents[1]
RUN = [ROOT / "README.md", *sorted(ROOT.glob("docs/guides/*.md")), ROOT / "docs/export.md"]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
SHOWN = {"serve": ["/api/streams", "/api/search"], "review": ["/api/review"]}
COMMANDS = typer.main.get_command(app).commands


def blocks(page):
    return re.findall(r"^ *```(\w+)\n(.*?)^ *```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(text):
    """Each one's arguments, and the lines shown under it."""
    found = re.findall(
        r"^(?:\$ )?sportlens (.*)\n((?:(?!\$ |sportlens ).*\n)*)", text, re.MULTILINE
    )
    return [(shlex.split(line, comments=True), shown) for line, shown in found]


def without_figures(text):
    return "".join(
        " ".join(re.sub(r"[\d.]*\d", "0", line).split()) + "\n" for line in text.splitlines()
    )


@pytest.fixture(scope="module")
def playground(tmp_path_factory):
    draw_playground(folder := tmp_path_factory.mktemp("playground"))
    return folder


@pytest.mark.parametrize("page", RUN, ids=lambda page: page.stem)
def test_the_page_runs(page, playground, run, capsys):
    shutil.copytree(playground, ".", dirs_exist_ok=True)
    names, count = {}, 0
    for language, text in blocks(page):
        if language == "python":
            exec(compile(text, page, "exec"), names)
            for expected in re.findall(r"print\(.*\)  # (.*)", text):
                assert expected in capsys.readouterr().out
        elif language == "toml" and (name := re.match(r"# (\S+\.toml)\n", text)):
            Path(name[1]).write_text(text)
        for arguments, shown in commands(text) if language in ("sh", "console") else ():
            count += 1
            if routes := SHOWN.get(arguments[0]):
                with served(*arguments[1:], command=arguments[0]) as client:
                    assert any(client.get(each).json() for each in routes)
                continue
            result = run(*arguments, *["--duration=3"] * (arguments[0] == "watch"))
            assert result.status == 0, (arguments, result.err)
            if language == "console":
                pattern = re.escape(without_figures(shown)).replace("\\.\\.\\.\\\n", "(.*\n)*")
                assert re.fullmatch(pattern, without_figures(result.out)), result.out
    assert count


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.stem}")
def test_examples_parse_and_links_lead_somewhere(page):
    for language, text in blocks(page):
        for (name, *arguments), _ in commands(text):
            COMMANDS[name].make_context(name, arguments)
        if language == "toml" and page not in RUN:
            Path("example.toml").write_text(text)
            if "streams" in text:
                Sources(["example.toml"], [], {})
            elif "stages" in text or "based_on" in text:
                load_recipe("example.toml")
            else:
                read_attributes("example.toml", re.findall(r'"(.+?)"', text))
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
        slugs = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
        assert not anchor or anchor in slugs, (path, anchor)


def test_the_reference_names_every_option_and_call():
    text = "".join(page.read_text() for page in PAGES)
    options = [o.opts + o.secondary_opts for c in COMMANDS.values() for o in c.params]
    named = set(re.findall(r"[\w-]+", text))
    named |= {f"--{word.replace('_', '-')}" for word in named}  # as a settings file spells it
    assert not [each for each in options if each[0][0] == "-" and not named.intersection(each)]
    assert not set(sportlens.__all__) - named
