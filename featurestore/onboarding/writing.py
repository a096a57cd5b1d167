"""Writes a draft as a commented project file."""

import json
import re
from pathlib import Path

from featurestore.errors import UserError
from featurestore.onboarding.drafts import Draft, Setting, Settings, Toml, Value
from featurestore.project import PROJECT_FILE, parse_project
from featurestore.storage.outputs import whole_file

_COMMENT_COLUMN = 32
_TASK = {
    "issue": Setting("10:00", "a forecast is issued at this local time each day"),
    "horizon": Setting("tomorrow", 'for all of the next day; or like "36h"'),
}


def refuse_existing(folder: Path) -> None:
    if (folder / PROJECT_FILE).exists():
        raise UserError(
            f"{folder / PROJECT_FILE} exists already, and is never overwritten. Edit it, remove "
            "it, or start a project in another folder with `fs -C DIR init`."
        )


def write_project(folder: Path, draft: Draft) -> str:
    """Writes the project file, and returns its text."""
    text = project_text(draft)
    parse_project(text)
    try:
        encoded = text.encode()
    except UnicodeError as error:  # A file's name that is not text.
        raise UserError(f"{folder / PROJECT_FILE} cannot be written: {error}.") from None
    refuse_existing(folder)
    with whole_file(folder / PROJECT_FILE) as path:
        path.write_bytes(encoded)
    return text


def project_text(draft: Draft) -> str:
    blocks = [_lines(draft.settings)]
    for source in draft.sources:
        key = source.key if re.fullmatch(r"\w+", source.key, re.ASCII) else _toml(source.key)
        summary = _commented(source.summary)
        blocks.append([*summary, f"[{source.kind}.{key}]", *_lines(source.settings)])
    blocks += map(_commented, draft.suggestions)
    blocks.append(["[task.day_ahead]", *_lines(_TASK)])
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"


def inline_table(lists: dict[str, list[str]]) -> Toml:
    pairs = (
        f"{_toml(k)} = {_toml(items if items[1:] else items[0])}" for k, items in lists.items()
    )
    return Toml(f"{{ {', '.join(pairs)} }}")


def _lines(settings: Settings) -> list[str]:
    lines = []
    for key, setting in settings.items():
        line = f"{key} = {_toml(setting.value)}"
        why = _printable(setting.why)
        lines.append(f"{line:<{_COMMENT_COLUMN - 2}}  # {why}" if why else line)
    return lines


def _commented(text: str) -> list[str]:
    return [f"# {_printable(line)}" for line in text.splitlines()]


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _toml(value: Value) -> str:
    """JSON's strings and lists are TOML's too, but for one control character."""
    if isinstance(value, Toml):
        return value
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
