"""`[features.derived]`: SQL expressions over a row's other features.

An expression can name only those features, and call only functions of their arguments. So it sees
nothing that the row did not already hold, and cannot leak. It imports no frame library.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING

import duckdb

from featurestore.errors import UserError, suggest
from featurestore.features.custom.concerns import Node, members
from featurestore.features.definitions import Calendar, Derived, Feature
from featurestore.project import Project
from featurestore.sql import quoted
from featurestore.storage.database import connect, fetch, frame, value

if TYPE_CHECKING:
    import polars as pl

_REFUSED = {
    "SUBQUERY": "a subquery",
    "WINDOW": "a window",
    "STAR": "*",
    "PARAMETER": "a parameter",
    "POSITIONAL_REFERENCE": "a column number",
}
_ADVICE = "Use only features of the same row. To read other rows, add a file to features/."
_PLAIN_FUNCTIONS = """
    select function_name from duckdb_functions() where function_name in :names
    group by function_name
    having bool_and(function_type = 'scalar' and stability = 'CONSISTENT') or function_name = 'nullif'
"""
_HOLE = "hole_for_{}_here"


def derived_features(project: Project, others: list[Feature]) -> Iterator[Feature]:
    """Each whose inputs are among the others, or are derived before it.

    One that lacks an input is left out, as users' files add their columns late in a build.
    """
    known = {feature.name: feature for feature in others}
    for name, expression in project.features.derived.items():
        try:
            if not re.fullmatch(r"[a-z][a-z0-9_]{0,62}", name):
                raise UserError("Rename it, in lower-case letters, digits and _.")
            _, uses = _parsed(expression)
            if not known.keys() >= set(uses):
                continue
            definition = Derived(expression.strip(), tuple(known[use] for use in uses))
            _check_types(expression, tuple((f.name, _type(f)) for f in definition.inputs))
        except UserError as error:
            raise UserError(f"{_place(name)} {error}") from None
        is_daily = any(feature.daily for feature in definition.inputs)
        about = f"Derived as {' '.join(expression.split())}"
        known[name] = Feature(name, "derived", definition, "", about, is_daily)
        yield known[name]


def refuse_unknown_inputs(project: Project, features: list[Feature]) -> None:
    """For a complete catalog: says why a derived feature was left out of it."""
    if project.held_back:  # Its input may be in that file, and the rest must still be published.
        return
    known = [feature.name for feature in features]
    for name, expression in project.features.derived.items():
        if name not in known:
            above = list(project.features.derived)
            above = above[: above.index(name)]
            usable = [n for n in known if n in above or n not in project.features.derived]
            use = next(use for use in _parsed(expression)[1] if use not in usable)
            if use in project.features.derived:
                raise UserError(f'{_place(name)} "{use}" must be defined above it.')
            raise UserError(f'{_place(name)} There is no feature "{use}". {suggest(use, usable)}')


def derived_sql(definition: Derived, inputs: Mapping[str, str]) -> str:
    """Its value as SQL, given the SQL of each input by name."""
    typed = {f.name: f"({inputs[f.name]})::{_type(f)}" for f in definition.inputs}
    return _finite(_filled(definition.expression, typed))


def with_derived(rows: pl.DataFrame, features: list[Feature]) -> pl.DataFrame:
    """The rows with those of these features that are derived computed again from their inputs.

    The rows need a column for each of `with_inputs(features)` that is not derived.
    """

    def sql(feature: Feature) -> str:
        if not isinstance(feature.definition, Derived):
            return quoted(feature.name)
        return derived_sql(feature.definition, {f.name: sql(f) for f in feature.definition.inputs})

    derived = [feature for feature in features if isinstance(feature.definition, Derived)]
    if not derived:
        return rows
    inputs = [f.name for f in with_inputs(derived) if not isinstance(f.definition, Derived)]
    columns = ", ".join(f"{sql(feature)} as {quoted(feature.name)}" for feature in derived)
    with connect() as db:
        return rows.with_columns(frame(db, f"select {columns} from rows", rows=rows[inputs]))


def with_inputs(features: list[Feature]) -> list[Feature]:
    """These features and all that they are derived from, each once and after its own inputs."""
    found: dict[str, Feature] = {}
    for feature in features:
        if isinstance(feature.definition, Derived):
            found |= {f.name: f for f in with_inputs(list(feature.definition.inputs))}
        found[feature.name] = feature
    return list(found.values())


@cache
def _parsed(expression: str) -> tuple[str, tuple[str, ...]]:
    """The expression as DuckDB writes it, with a hole for each feature; and their names."""
    with connect() as db:
        serialise = "select json_serialize_sql(:text)"
        tree, plain = (
            json.loads(value(db, serialise, text=f"select {text}")) for text in (expression, 1)
        )
        if tree["error"]:
            raise UserError(f"It is not one SQL expression: {tree['error_message']}.")
        if _without_items(tree) != _without_items(plain):
            raise UserError(f'It must be one SQL expression, like "radiation * 2". {_ADVICE}')
        for node in members(tree, "class"):
            if node["class"] in _REFUSED:
                raise UserError(f"It has {_REFUSED[node['class']]}. {_ADVICE}")
        calls = members(tree, "function_name")
        if names := {call["function_name"].lower() for call in calls if not call["is_operator"]}:
            allowed = {name for (name,) in fetch(db, _PLAIN_FUNCTIONS, names=list(names))}
            if refused := sorted(names - allowed):
                raise UserError(
                    f"{refused[0]}() is not a known function of its arguments alone. {_ADVICE}"
                )
        uses = []
        for column in members(tree, "column_names"):
            uses.append(".".join(column["column_names"]).lower())
            column["column_names"] = [_HOLE.format(uses[-1])]
        if not uses:
            raise UserError("It uses no feature. Name one, as `fs list` shows them.")
        text = value(db, "select json_deserialize_sql(:tree)", tree=json.dumps(tree))
    return text.removeprefix("SELECT "), tuple(dict.fromkeys(uses))


def _without_items(tree: Node) -> Node:
    """A parsed text's statements, with only the aliases of what each selects."""
    nodes = [statement["node"] for statement in tree["statements"]]
    return [
        n | {"select_list": [item["alias"] for item in n.get("select_list", [])]} for n in nodes
    ]


@cache
def _check_types(expression: str, inputs: tuple[tuple[str, str], ...]) -> None:
    sql = _filled(expression, {name: f"null::{kind}" for name, kind in inputs})
    try:
        with connect() as db:
            [kind] = map(str, db.sql(f"select {sql}").types)
    except duckdb.Error as error:
        raise UserError(f"It cannot be computed. {str(error).splitlines()[0]}") from None
    if not re.fullmatch(r"BOOLEAN|\w*INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)", kind):
        raise UserError(f"It gives {kind}. Make it a number, or true and false.")


def _filled(expression: str, columns: Mapping[str, str]) -> str:
    return re.sub(_HOLE.format(r"(\w+?)"), lambda hole: columns[hole[1]], _parsed(expression)[0])


def _finite(sql: str) -> str:
    """One row's logarithm of zero, or division by it, must not fail all the others."""
    number = f"try(({sql})::double)"
    return f"if(isfinite({number}), {number}, null)"


def _type(feature: Feature) -> str:
    """Flags count as 0 and 1, so that they can be multiplied."""
    if feature.is_text:
        return "varchar"
    return "bigint" if isinstance(feature.definition, Calendar) else "double"


def _place(name: str) -> str:
    return f"featurestore.toml, [features.derived], {name}:"
