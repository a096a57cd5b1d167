"""The names that a shell offers on Tab. Where the project cannot give them, there are none."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import click

from featurestore.errors import UserError

if TYPE_CHECKING:
    from featurestore.store import Store

Completer = Callable[[click.Context, click.Parameter, str], list[str]]


def _offering(names: Callable[[Store], Iterable[object]]) -> Completer:
    def complete(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
        from featurestore.store import Store

        try:
            found = map(str, names(Store(context.find_root().params.get("folder") or ".")))
            return [name for name in found if name.startswith(typed) and name.isprintable()]
        except UserError:
            return []

    return complete


def _column(store: Store, query: str) -> list[object]:
    from featurestore.storage.queries import answer

    with answer(store.file, query) as result:
        return [row[0] for row in result.fetchall()]


@_offering
def tasks(store: Store) -> Iterable[str]:
    from featurestore.raw.ledger import last_ledger

    return last_ledger(store.file).project.task if store.file.exists() else ()


@_offering
def sources(store: Store) -> Iterable[str]:
    from featurestore.project import parse_project, read_project_text

    project = parse_project(read_project_text(store.folder or store.file.parent))
    return [source.label for source in project.sources()]


@_offering
def models(_: Store) -> Iterable[str]:
    from featurestore.models.optional import CLASSIFIERS, OPTIONAL
    from featurestore.models.registry import MODELS

    return dict.fromkeys([*MODELS, *OPTIONAL, *CLASSIFIERS])


saved_models = _offering(
    lambda store: _column(store, "select distinct model from models order by 1")
)
runs = _offering(lambda store: _column(store, "select run_id from runs order by 1"))
series = _offering(lambda store: _column(store, "select series from meta.series order by 1"))
features = _offering(lambda store: [feature["name"] for feature in store.catalog()])
