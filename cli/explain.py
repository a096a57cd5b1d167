from zoneinfo import ZoneInfo

import click

from featurestore.cli import options, output, progress, tables

_SHOWN = 20
_KEYS = ["series", "target_at", "local_time"]


@click.command(epilog='Example: fs explain day_ahead --at "2024-07-15 10:00" --series north')
@options.task
@options.run("The run. By default, the newest.")
@options.saved_model("One of the run's models. By default, its best.")
@options.series("A series; repeat it for more.")
@options.at("Explain the forecast issued then, not the whole run.")
@options.limits
@options.as_json
def explain(
    task: str | None,
    run: int | None,
    model: str | None,
    series: tuple[str, ...],
    at: str | None,
    as_json: bool,
) -> None:
    """Say what a model relies on, or what made one forecast."""
    with progress.showing():
        found = options.project_store().explain(task, run=run, model=model, series=series, at=at)
    table, unit = found.table, found.unit
    heading = f"Run {found.run_id}, task {found.task}, {found.model}, weather: {found.weather}"
    if as_json:
        facts = ["run_id", "task", "model", "weather", "unit", "series", "issued_at"]
        result = {name: getattr(found, name) for name in facts}
        result["stations"] = found.stations.to_dicts()
        output.print_json(result | {"parts" if found.issued_at else "importance": table.to_dicts()})
    elif found.issued_at:
        issued = found.issued_at.astimezone(ZoneInfo(found.timezone))
        output.say(f"{heading}, issued {issued.isoformat(timespec='minutes')}, in {unit}")
        table = table.select("series", "local_time", *table.drop(_KEYS).columns)
        tables.print_table(table.columns, table.rows(), digits=3, keys=2)
        output.say(
            "Usual is the model's mean for that time of day over the past year. Calendar, weather "
            "and recent load add up from it to the forecast."
        )
    else:
        output.say(f"{heading}, series: {', '.join(found.series)}")
        headings = ["feature", "group", f"MAE rises by {unit}", "%"]
        tables.print_table(headings, table.head(_SHOWN).rows(), digits=3)
        output.say(
            "Each was shuffled over the test's rows. Features that say the same thing cover for "
            "each other, so see their group too. --json lists all."
        )
    if found.stations.height and not as_json:
        output.say("\nThe weights that this fit learned for the weather stations:")
        tables.print_table(found.stations.columns, found.stations.rows(), digits=2, keys=2)
    output.print_notes(found.notes)
