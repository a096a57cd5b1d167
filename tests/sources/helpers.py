import io
import zipfile
from datetime import timedelta

import pytest
import xlsxwriter
from click.testing import CliRunner
from support import as_toml, utc

from featurestore import UserError
from featurestore.cli.main import main

NEW_YORK, CHICAGO = "America/New_York", "America/Chicago"


def toml(keys):
    return "".join(f"{key} = {as_toml(v)}\n" for key, v in keys.items() if v is not None)


def steps(start, count, minutes=60):
    return [utc(start) + timedelta(minutes=minutes * i) for i in range(count)]


def table(stamps, header="time,mw"):
    """CSV whose values count its rows from 1."""
    return "\n".join([header, *(f"{stamp},{i}" for i, stamp in enumerate(stamps, 1))]) + "\n"


def column(reading, name):
    return reading.rows.sort("valid_at", "value")[name].to_list()


def values(reading):
    """Each value by its start in UTC, written like 2024-01-15 08:00."""
    pairs = reading.rows.select("valid_at", "value").rows()
    assert len(dict(pairs)) == len(pairs)
    return {f"{at:%Y-%m-%d %H:%M}": value for at, value in pairs}


def in_order(reading):
    """The starts of the rows of `table`, in the file's order."""
    return reading.rows.sort("value")["valid_at"].to_list()


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def workbook(**sheets):
    packed = io.BytesIO()
    with xlsxwriter.Workbook(packed, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return packed.getvalue()


def init(folder, *arguments):
    return CliRunner().invoke(main, ["-C", str(folder), "init", *arguments])


def refused(pattern):
    return pytest.raises(UserError, match=pattern)
