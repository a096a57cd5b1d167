"""Keeps a saved model usable: one that is out of date is fitted again as of its run's cut-off."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from featurestore.backtest.batches import fit_all
from featurestore.compute.scratch import scratch
from featurestore.errors import WriteError, some
from featurestore.runs.inputs import input_fingerprints
from featurestore.runs.pruning import unsaved
from featurestore.runs.saved import Run
from featurestore.runs.saving import feature_forms, final_fits, model_records, version_of
from featurestore.stages.reader import Reader
from featurestore.stages.reconciling import bottom_level
from featurestore.storage.publishing import disk_errors
from featurestore.storage.results import Results


@dataclass(frozen=True)
class CurrentFits:
    """A model's fits for the `series` that its run had. Without a `file`, they are made on demand.

    `notes` and `warnings` say if the model was fitted again, and why.
    """

    file: Path | None
    series: frozenset[str]
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def current_fits(results: Results, run: Run, reader: Reader) -> CurrentFits:
    """The fits of the reader's one model. The reader's problem must be the run's own."""
    [(name, model)] = reader.problem.models.items()
    saved, now = run.models[name], input_fingerprints(reader.db, reader.problem.project)
    _, modelled = bottom_level(reader.db, reader.problem)
    series = frozenset(saved.inputs or run.calendars).intersection(modelled.series)
    changed = [one for one in series if saved.inputs.get(one, now[one]) != now[one]]
    if saved.version == version_of(model) and not changed and not saved.is_pruned:
        return CurrentFits(run.checked_file(name), series)

    file = None
    if series:
        try:
            file = _refit(results, run, Reader(reader.db, modelled.only(sorted(series))))
        except WriteError:  # The forecast matters more than keeping the fit.
            file = None
    cut_off = reader.problem.project.timezone.clock_text(run.cut_off)
    done = f"Run {run.run_id}'s {name} was fitted again as of its cut-off, {cut_off}"
    if not changed:
        why = "its file was pruned" if saved.is_pruned else "this release has changed the model"
        return CurrentFits(file, series, notes=(f"{done}, since {why}.",))
    warning = (
        f"{done}, since the sources or stations of {some(changed)} have changed. Its backtest was "
        "on the old inputs: run `fs train` for scores that hold."
    )
    return CurrentFits(file, series, warnings=(warning,))


def _refit(results: Results, run: Run, reader: Reader) -> Path:
    [model] = reader.problem.models
    old = run.models[model].path
    # Another name, so that the results never name a file that has another checksum.
    new = old.with_name(
        f"{old.name.partition('-')[0]}-{model.partition(':')[0]}-{uuid4().hex[:6]}.zip"
    )
    with disk_errors(results.path), scratch(results.folder) as work:
        draft = work / new.name
        with final_fits(run.cut_off, {model: draft}) as final:
            fit_all(reader, final)
        [record] = model_records(reader, {model: (draft, new.relative_to(results.folder))})
        with unsaved(new):
            shutil.move(draft, new)
            results.replace_model(run.run_id, record, feature_forms(reader.problem))
    old.unlink(missing_ok=True)
    return new
