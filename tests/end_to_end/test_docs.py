"""The docs name every command, key and table, and their links lead somewhere."""

import re

import click
import msgspec
import pytest
from support import DAY_AHEAD, ROOT, load_source, utc

from featurestore.cli.main import main
from featurestore.project import parse_project, schema

PAGES = [
    ROOT / "README.md",
    ROOT / "warehouse/README.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("examples/**/README.md")),
]


def text_of(name):
    return (ROOT / name).read_text(encoding="utf-8")


def test_every_command_and_option_is_documented():
    context, page = click.Context(main), text_of("docs/commands.md")
    for name in main.list_commands(context):
        command = main.get_command(context, name)
        [row] = [
            line
            for line in page.splitlines()
            if re.match(rf"\| (`[^`]+`, )*`{name}\b", line) and line.count("|") == 4
        ]
        assert command.help and "Example" in command.epilog
        options = [p.opts for p in command.params if isinstance(p, click.Option) and name != "init"]
        assert [o for o in options if not any(f"`{word}`" in row for word in o)] in (
            [],
            [["--json"]],
            [["--near"], ["--json"]],
        )


def test_every_key_is_documented():
    sections = [
        v for v in vars(schema).values() if isinstance(v, type) and issubclass(v, schema.Section)
    ]
    keys = {field.name for section in sections for field in msgspec.structs.fields(section)}
    written = set(re.findall(r"`\[?(\w+)", text_of("docs/project-file.md")))
    assert keys - written == {"key", "custom", "held_back"}  # Filled in, never written.


def test_every_table_is_documented(project):
    project.configure(load={"a": load_source()}, task=DAY_AHEAD)
    project.write("load.csv", "time,mw", [(utc("2024-01-01"), 1)])
    project.fs("build")
    tables = project.rows("select table_schema || '.' || table_name from information_schema.tables")
    names = {name.removeprefix("main.").replace("day_ahead", "TASK") for (name,) in tables}
    assert names - set(re.findall(r"`([\w.]+)`", text_of("warehouse/README.md"))) == set()


def test_every_folder_is_in_the_architecture():
    folders = {path.parent.name for path in ROOT.glob("featurestore/*/__init__.py")}
    assert folders == set(re.findall(r"`featurestore/(\w+)/`", text_of("docs/architecture.md")))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
    ):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_example_project_file_is_valid():
    texts = [
        path.read_text(encoding="utf-8") for path in ROOT.glob("examples/**/featurestore.toml")
    ]
    texts += re.findall(r"```toml\n(.*?)```", text_of("docs/project-file.md"), re.DOTALL)
    assert len(texts) > 5
    assert all(parse_project(text).task for text in texts)
