"""`[output.NAME]`: a file made from an issued forecast by the user's query, such as a bid."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import polars as pl

from featurestore.errors import UserError
from featurestore.project import Output
from featurestore.storage.database import as_frame, connect
from featurestore.storage.exports import with_sensible_digits, write_frame
from featurestore.storage.sandbox import user_query


@dataclass(frozen=True)
class Attempt:
    """What became of an output. It has an `error` if the file was not written."""

    output: str
    path: str
    written_at: datetime
    error: str | None


def write_output(output: Output, rows: pl.DataFrame, folder: Path | None) -> Attempt:
    """Writes the file, whole or not at all. Its path is relative to the project's folder."""
    path, problem = output.path.replace("{date}", str(rows["local_date"].min())), None
    try:
        if folder is None:
            raise UserError("Only the warehouse is open. Open its project's folder.")
        with connect() as db:
            result = as_frame(user_query(db, output.query, forecast=rows))
        file = folder / Path(path).expanduser()
        write_frame(with_sensible_digits(result, file), file)
    except UserError as error:
        problem = str(error)
    except (duckdb.Error, pl.exceptions.PolarsError) as error:
        cause = " ".join(str(error).partition("\n\n")[0].split()).rstrip(".")
        problem = f"{cause}. Correct its query, run `fs build`, and forecast again."
    return Attempt(output.key, path, datetime.now(UTC), problem)
