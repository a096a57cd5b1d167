import shlex

import click

from featurestore.cli import options, output, progress
from featurestore.cli.build import print_build
from featurestore.cli.train import print_training

_NEXT = {
    'forecast --at "{last_issue}"': "show the next day's forecast",
    'sql "from readings limit 5"': "look at the warehouse",
    "dataset -o training.parquet": "export the training set",
    "train --weather past": "do without weather forecasts",
}


@click.command(epilog="Example: fs -C demo demo")
@options.limits
@options.as_json
def demo(as_json: bool) -> None:
    """Build, train and forecast a project of simulated data."""
    from featurestore.onboarding.demo.setup import set_up_demo
    from featurestore.onboarding.demo.simulation import LAST_ISSUE

    store, folder = options.project_store(), click.get_current_context().obj
    set_up_demo(folder, store.file)
    output.say(
        "Simulated data: three zones, their total and three stations, 2022 to 2024.\n", err=as_json
    )
    with progress.showing():
        # The first build is as of the simulation's end, or each issue since would count as missed.
        report = store.build(at=None if store.file.exists() else LAST_ISSUE)
        training = store.train()
        store.forecast(at=LAST_ISSUE)
        page = store.report()
    if as_json:
        made = {"simulated": True, "build_id": report.build_id, "run_id": training.run_id}
        output.print_json(made | {"report": page, "scores": training.scores.to_dicts()})
        return
    print_build(report)
    click.echo()
    print_training(training)
    output.say(f"The report is in {page}")
    fs = "fs" if str(folder) == "." else f"fs -C {shlex.quote(str(folder))}"
    output.say("\nTry next:")
    for command, purpose in _NEXT.items():
        # Never wrapped, so that it can be pasted.
        click.echo(f"  {fs} {command.format(last_issue=LAST_ISSUE):<32}  # {purpose}")
    output.say("For your own data, run `fs init FILE` in a new folder.")
