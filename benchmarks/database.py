"""Times a build from PostgreSQL against the bare library's read plus a build from Parquet.

    python benchmarks/database.py [ROWS]

It needs the extra `postgresql` and PostgreSQL's programs, and starts its own server on loopback.
The rows are simulated quarter-hours of 200 meters, in order of time, with decimal values. Each time
is the median of three whole processes. It exits 1 if a target is missed.
"""

import os
import shutil
import sys
import tempfile
from datetime import datetime
from pathlib import Path

from timing import FS, Timing, median, print_header, print_row, timed

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from sources.remote.servers import Database, postgresql

METERS, STEPS_A_DAY, REREAD_DAYS, MOST_RATIO = 200, 96, 7, 1.5
START = datetime(2022, 1, 1)

PROJECT = """
timezone = "UTC"
interval = "15min"

[load.meters]
time = "ts"
series = "meter"
value = "mw"
delay = "1h"
"""
FROM_PARQUET = 'path = "../rows.parquet"\n'
FROM_DATABASE = f"""
database = "${{DB}}"
select = "select ts, meter, mw from telemetry where ts >= $since"
reread = "{REREAD_DAYS}d"
"""
BARE_READ = """
import os, sys
from adbc_driver_postgresql import dbapi
with dbapi.connect(os.environ["DB"]) as connection, connection.cursor() as cursor:
    cursor.execute(sys.argv[1])
    rows = cursor.fetch_arrow_table()
if sys.argv[2:]:
    import pyarrow.parquet
    pyarrow.parquet.write_table(rows, sys.argv[2])
"""


def add_steps(server: Database, first: int, count: int) -> None:
    server.run(f"""
        insert into telemetry
        select timestamptz '{START}Z' + step * interval '15 minutes', 'meter ' || meter,
            50 + meter + 20 * sin(step / 15.279) + random()
        from generate_series({first}, {first + count - 1}) as step, generate_series(1, {METERS}) as meter
        order by step, meter;
        vacuum analyze telemetry""")


def first_build(folder: Path, origin: str) -> Timing:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (folder / "featurestore.toml").write_text(PROJECT + origin)
    return timed(FS, "-C", folder, "build")


def rows_read(server: Database) -> int:
    """By PostgreSQL's own count, which a session hands in as it ends."""
    others = "select count(*) from pg_stat_activity where application_name = 'featurestore'"
    while server.run(others) != "0":
        pass
    query = "select seq_tup_read + idx_tup_fetch from pg_stat_user_tables"
    return int(server.run(query))


def main(rows: int) -> bool:
    steps = rows // METERS
    with postgresql() as server, tempfile.TemporaryDirectory() as temporary:
        os.environ["DB"], work = server.url, Path(temporary)
        server.run("create table telemetry (ts timestamptz, meter text, mw numeric(9, 3))")
        add_steps(server, 0, steps)
        server.run("create index on telemetry (ts)")
        bare = [sys.executable, "-c", BARE_READ]
        timed(*bare, "select ts, meter, mw::float8 from telemetry", work / "rows.parquet")

        print(f"{steps * METERS:,} rows")
        print_header()
        read = print_row("ADBC reads them", median(lambda: timed(*bare, "table telemetry")))
        parquet = median(lambda: first_build(work / "file", FROM_PARQUET))
        print_row("A build from Parquet", parquet)
        built = median(lambda: first_build(work / "database", FROM_DATABASE))
        print_row("A build from PostgreSQL", built)
        add_steps(server, steps, STEPS_A_DAY)
        before = rows_read(server)
        print_row("A new day", timed(FS, "-C", work / "database", "build"))
        fetched = rows_read(server) - before
        print_row("Nothing new", timed(FS, "-C", work / "database", "build"))

    ratio = built.wall / (read + parquet).wall
    most = (REREAD_DAYS + 2) * STEPS_A_DAY * METERS  # With the new day, from a day's start.
    print(f"\nThe build takes {ratio:.2f} times the read plus the build from Parquet.")
    print(f"For the new day the server read {fetched:,} rows; `reread` allows {most:,}.")
    return ratio <= MOST_RATIO and fetched <= most


if __name__ == "__main__":
    sys.exit(0 if main(int(sys.argv[1]) if sys.argv[1:] else 10_000_000) else 1)
