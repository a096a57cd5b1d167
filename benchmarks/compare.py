"""Times featurestore beside its peers, checks their answers, and prints a Markdown table.

    uv run python benchmarks/compare.py [WORK...] [--seed N] [--repeats N]

`uv` gives each peer an environment of its own. Only `real` needs data, from FEATURESTORE_DATA.
"""

import compileall
import tempfile
from pathlib import Path

import click
from works import WORKS, Bench


@click.command(help=__doc__)
@click.argument("works", nargs=-1, type=click.Choice(list(WORKS)))
@click.option("--seed", default=0, help="Of the simulated inputs.")
@click.option("--repeats", default=3, help="Of each timing under 20 s; the median is shown.")
def compare(works: tuple[str, ...], seed: int, repeats: int) -> None:
    for folder in ("featurestore", "cli", "sql"):  # As installing does, and as the peers are.
        compileall.compile_dir(Path(__file__).parent.parent / folder, quiet=1)
    print(
        "| Work | Tool | Wall s | CPU s | Peak MB | Wall / ours | CPU / ours | Peak / ours | MAPE % |"
    )
    print("|---|---|" + "--:|" * 7)
    for name in works or WORKS:
        with tempfile.TemporaryDirectory() as scratch:
            ours = None
            for work, tool, timing, *mape in WORKS[name](Bench(Path(scratch), seed, repeats)):
                ours = timing if work else ours
                ratios = (getattr(timing, k) / getattr(ours, k) for k in vars(timing))
                cells = [
                    *(work, tool, f"{timing.wall:.2f}", f"{timing.cpu:.2f}"),
                    f"{timing.megabytes:,.0f}",
                    *("" if work else f"{ratio:.2f}" for ratio in ratios),
                    f"{mape[0]:.2f}" if mape else "",
                ]
                print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    compare()
