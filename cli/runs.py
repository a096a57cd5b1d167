from typing import Any

import click

from featurestore.cli import completion, options, output, scores, tables
from featurestore.errors import UserError


@click.group(invoke_without_command=True, epilog="Example: fs runs promote 3")
@options.as_json
@click.pass_context
def runs(ctx: click.Context, as_json: bool) -> None:
    """List, compare, promote and prune training runs."""
    if ctx.invoked_subcommand:
        return
    models = options.project_store().runs()
    # A run's line is about its promoted or shadowing model, or else its best.
    shown = models.sort("run_id", "is_promoted", "is_shadow", "is_best", "mae").unique(
        "run_id", keep="last"
    )
    if as_json:
        output.print_json(shown.sort("run_id").to_dicts())
    elif shown.is_empty():
        output.say("There are no runs yet. Make one with `fs train`.")
    else:
        relative, heading = scores.relative_error(shown)
        tables.print_table(
            ["run", "task", "cut-off", "weather", "model", "MAE", heading, ""],
            [
                (
                    str(run["run_id"]),
                    run["task"],
                    run["cut_off"].date(),
                    run["weather"],
                    run["model"],
                    run["mae"],
                    run[relative],
                    _standing(run),
                )
                for run in shown.sort("run_id").iter_rows(named=True)
            ],
            digits=3,
        )


@runs.command(epilog="Example: fs runs compare 2 3")
@click.argument("numbers", nargs=-1, required=True, type=int, shell_complete=completion.runs)
@options.as_json
def compare(numbers: tuple[int, ...], as_json: bool) -> None:
    """Show every model of these runs, averaged over series, and whether they differ beyond chance."""
    models = options.project_store().runs()
    if missing := set(numbers) - set(models["run_id"]):
        raise UserError(f"There is no run {min(missing)}. `fs runs` lists them.")
    models = models.filter(models["run_id"].is_in(numbers)).sort("model", "run_id")
    comparisons = options.project_store().compare(numbers)
    if as_json:
        p_values = {(run_id, True): found.p_value for run_id, found in comparisons.items()}
        rows = models.to_dicts()
        output.print_json(
            [row | {"p_value": p_values.get((row["run_id"], row["is_best"]))} for row in rows]
        )
    else:
        relative, heading = scores.relative_error(models)
        columns = ["model", "run_id", "weather", "mae", "rmse", relative, "coverage", "skill"]
        headings = ["model", "run", "weather", "MAE", "RMSE", heading, "10-90 %", "skill %"]
        tables.print_table(headings, models.select(columns).rows(), digits=3, keys=2)
        for comparison in comparisons.values():
            output.say(str(comparison))
    if models.select("task", "test_from", "test_to", "series").n_unique() > 1:
        output.print_notes(["These runs were scored on different rows, so compare their skill."])


@runs.command(epilog="Example: fs runs promote 3 --model blend")
@click.argument("number", type=int, shell_complete=completion.runs)
@options.saved_model("The model to serve. By default, the run's best.")
@click.option("--shadow", is_flag=True, help="Only have it forecast beside the run that serves.")
@options.as_json
def promote(number: int, model: str | None, shadow: bool, as_json: bool) -> None:
    """Pin the run that `fs forecast` uses. To roll back, promote the earlier one."""
    served = options.project_store().promote(number, model, shadow=shadow)
    if as_json:
        output.print_json({"run_id": number, "model": served})
    elif shadow:
        output.say(
            f"Run {number} now forecasts as a shadow, with {served}, until `fs runs retire {number}`."
        )
    else:
        output.say(f"Run {number} now serves its task's forecasts, with {served}.")


@runs.command(epilog="Example: fs runs retire 3")
@click.argument("number", type=int, shell_complete=completion.runs)
@options.as_json
def retire(number: int, as_json: bool) -> None:
    """Stop a run's forecasts as a shadow. Those that it made are kept."""
    options.project_store().retire(number)
    if as_json:
        output.print_json({"run_id": number})
    else:
        output.say(f"Run {number} no longer forecasts as a shadow.")


@runs.command(epilog="Example: fs runs prune --keep 5")
@click.option(
    "--keep", type=int, required=True, metavar="N", help="Keep each task's newest N runs."
)
@options.as_json
def prune(keep: int, as_json: bool) -> None:
    """Remove the model files of old runs.

    Runs that serve or shadow keep theirs, and no score or forecast is removed.
    """
    pruned = options.project_store().prune(keep)
    if as_json:
        output.print_json({"pruned": pruned})
    elif pruned:
        output.say(f"Removed the model files of these runs: {', '.join(map(str, pruned))}.")
    else:
        output.say("There is nothing to remove.")


def _standing(run: dict[str, Any]) -> str:
    if run["is_promoted"]:
        return "promoted"
    return "shadow" if run["is_shadow"] else ""
