"""The page "Features": the catalog, for those who use the features elsewhere."""

import shlex

from featurestore.datasets.tasks import chosen_features
from featurestore.features.catalog import catalog
from featurestore.features.definitions import Custom, Derived, Feature
from featurestore.project import Project
from featurestore.report.page import render
from featurestore.report.view import View
from featurestore.serving.descriptions import freshness, origin
from featurestore.serving.snapshots import Row
from featurestore.sql import quoted


def catalog_panel(view: View) -> str:
    subject, project = view.subject, view.subject.project
    # A feature's query reads the chosen task's training set if it can, and else another's.
    tasks = sorted(project.task.values(), key=lambda task: task == subject.task)
    task_with = {f.name: task.key for task in tasks for f in chosen_features(project, task)}
    newest: dict[tuple[str | None, ...], Row] = {}  # Features with the same input share this.
    entries = []
    for feature in catalog(project):
        table, measures = origin(feature)
        source = (table, *(measures or [feature.name]))
        if source not in newest:
            newest[source] = freshness(subject.db, feature, table, measures)
        query = _query(feature, task_with.get(feature.name))
        entries.append({"feature": feature, "code": _code(project, feature), "query": query})
        entries[-1] |= newest[source]
    return render("catalog", entries=entries, zone=str(project.timezone))


def _code(project: Project, feature: Feature) -> str:
    """The definition of a feature that the user wrote."""
    match feature.definition:
        case Derived(expression=expression):
            return expression
        case Custom(table):
            return next(own.text for own in project.custom if own.name == table)
    return ""


def _query(feature: Feature, task: str | None) -> str:
    name = quoted(feature.name)
    if feature.kind == "state":
        return f"select series, {name} from features_as_of(now())"
    if task:
        return f"select series, issued_at, target_at, {name} from training.{quoted(task)}"
    return f"fs dataset --spine spine.csv --features {shlex.quote(feature.name)} -o rows.csv"
