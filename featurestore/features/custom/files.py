"""Reads the folder `features/`, without running anything in it."""

import ast
import re
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from featurestore.errors import UserError
from featurestore.project import CustomFeature, Duration
from featurestore.project.schema import LONGEST_LOOKBACK
from featurestore.storage.fingerprints import fingerprint

FOLDER = "features"
_KEPT = ".published"
_TAKEN = ("load", "energy", "weather", "calendar", "current")


def feature_files(folder: Path) -> list[CustomFeature]:
    """Each file with its text. One that cannot be read has none, and is refused as empty."""
    found = []
    for path in sorted((folder / FOLDER).glob("[!._]*")):
        if path.suffix in (".sql", ".py"):
            text = _text(path)
            found.append(CustomFeature(path.name, text, fingerprint(_code(path.name, text))))
    return found


def declared(feature: CustomFeature) -> CustomFeature:
    """With the lookback, unit and description that its text declares."""
    if not is_plain(feature.name) or feature.name in _TAKEN:
        raise UserError(
            "Rename the file. A name has lower-case letters, digits and _, and is none of "
            f"{', '.join(_TAKEN)}."
        )
    if not feature.text.strip():
        raise UserError("It is empty, or cannot be read.")
    facts = _python_facts(feature.text) if feature.is_python else _sql_facts(feature.text)
    if "lookback" not in facts:
        line = 'LOOKBACK = "7d"' if feature.is_python else "-- lookback: 7d"
        raise UserError(f"It does not say how far back it reads. Add a line like `{line}`.")
    try:
        lookback = Duration(facts["lookback"])
    except ValueError as error:
        raise UserError(f"Its lookback {error}.") from None
    if lookback.seconds > LONGEST_LOOKBACK:
        raise UserError(f"Its lookback of {lookback} is over the limit of 400d. Shorten it.")
    return replace(
        feature,
        # Days follow the clock, and one of them may have 25 hours.
        lookback=lookback.seconds + (3600 if lookback.in_days and lookback.seconds else 0),
        unit=facts.get("unit", ""),
        description=facts.get("description") or f"From {FOLDER}/{feature.file}.",
    )


def is_plain(name: str) -> bool:
    return re.fullmatch(r"[a-z][a-z0-9_]{0,62}", name) is not None


def words(feature: CustomFeature) -> set[str]:
    return set(re.findall(r"\w+", _code(feature.file, feature.text).lower()))


def _code(file: str, text: str) -> str:
    """Without blank lines and lines of comment, so that rewording one leaves saved runs valid."""
    comment = "#" if file.endswith(".py") else r"--(?!\s*lookback)"
    lines = text.splitlines()
    return "\n".join(line for line in lines if not re.match(rf"(?i)\s*({comment}|$)", line))


def may_run(feature: CustomFeature, folder: Path | None) -> bool:
    """SQL is confined. Python is not, so a warehouse's text runs only if the project has it too."""
    if not feature.is_python:
        return True
    if folder is None or not is_plain(feature.name):
        return False
    places = (folder / FOLDER, folder / FOLDER / _KEPT)
    return any(_text(place / feature.file) == feature.text for place in places)


def keep_published(features: tuple[CustomFeature, ...], folder: Path) -> None:
    """Copies published Python, so that it may go on running while an edit is held back."""
    kept = folder / FOLDER / _KEPT
    for feature in features:
        if feature.is_python and may_run(feature, folder):
            with suppress(OSError):
                kept.mkdir(exist_ok=True)
                (kept / ".gitignore").write_text("*\n")
                (kept / feature.file).write_text(feature.text, encoding="utf-8")


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace").replace("\0", "")
    except OSError:
        return ""


def _sql_facts(text: str) -> dict[str, str]:
    pattern = r"(?im)^\s*--\s*(lookback|unit|description)\s*[:=]\s*(.*?)\s*$"
    return {key.lower(): written for key, written in reversed(re.findall(pattern, text))}


def _python_facts(text: str) -> dict[str, str]:
    try:
        module = ast.parse(text)
    except SyntaxError as error:
        raise UserError(f"Line {error.lineno}: {error.msg}.") from None
    facts = {"description": " ".join((ast.get_docstring(module) or "").split())}
    for line in module.body:
        match line:
            case ast.Assign([ast.Name(key)], ast.Constant(str(written))) | ast.AnnAssign(
                ast.Name(key), _, ast.Constant(str(written))
            ) if key.isupper():
                facts[key.lower()] = written
    return facts
