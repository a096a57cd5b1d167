"""Times the main commands on PJM East, and the demo.

Run with `FEATURESTORE_DATA=... uv run python benchmarks/commands.py`.
"""

import shutil
import tempfile
from pathlib import Path

from timing import FS, median, print_header, print_row, timed

EXAMPLE = Path(__file__).parent.parent / "examples/pjm/featurestore.toml"


def main(scratch: Path) -> None:
    shutil.copy(EXAMPLE, scratch)

    def fs(*words, exits=0):
        return lambda: timed(FS, "-C", scratch, *words, exits=exits)

    def first_build():
        shutil.rmtree(scratch / "warehouse", ignore_errors=True)
        return fs("build")()

    print_header()
    print_row("`fs --help`", median(fs("--help"), 9))
    print_row("`fs build`, the first", median(first_build))
    print_row("`fs build`, nothing new", median(fs("build"), 9))
    print_row("`fs check`", median(fs("check")))
    print_row("`fs dataset`", median(fs("dataset", "day_ahead", "-o", scratch / "rows.parquet")))
    print_row("`fs train`", median(fs("train", "day_ahead")))
    print_row("`fs report`", median(fs("report")))
    print_row("`fs demo`", median(lambda: timed(FS, "-C", tempfile.mkdtemp(dir=scratch), "demo")))

    # To forecast, train on what was known on the last morning: the hours ending by 09:00.
    known = "query = \"from file where Datetime <= '2018-08-02 09:00:00'\""
    text = EXAMPLE.read_text().replace('stamps = "end"', f'stamps = "end"\n{known}')
    (scratch / EXAMPLE.name).write_text(text)
    first_build()
    fs("train", "day_ahead")()
    for model in ("blend", "lightgbm"):
        words = "forecast", "day_ahead", "--model", model, "--at", "2018-08-02 10:00"
        print_row(f"`fs forecast`, {model}", median(fs(*words)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
