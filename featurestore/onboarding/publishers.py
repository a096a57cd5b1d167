"""What grid operators document about their downloads, but do not write in them."""

from dataclasses import dataclass

from featurestore.onboarding.drafts import Setting
from featurestore.sources.files.headers import plain


@dataclass(frozen=True)
class _Layout:
    publisher: str
    headings: list[str]  # Those that mark a file as theirs.
    keys: dict[str, str]


_LAYOUTS = [
    _Layout(
        "AEMO",
        ["REGION", "SETTLEMENTDATE", "TOTALDEMAND"],
        {"unit": "MW", "stamps": "end", "timezone": "Etc/GMT-10"},
    ),
    _Layout("ERCOT", ["Hour Ending", "COAST", "EAST"], {"unit": "MW"}),
    _Layout("NESO", ["SETTLEMENT_DATE", "SETTLEMENT_PERIOD", "ND"], {"unit": "MW"}),
    _Layout("NYISO", ["Time Stamp", "Time Zone", "PTID"], {"unit": "MW", "stamps": "start"}),
]


def documented(headings: list[str], key: str) -> Setting | None:
    """The value of a source's key, if a publisher of files with these headings has stated it."""
    held = set(map(plain, headings))
    for layout in _LAYOUTS:
        if key in layout.keys and held.issuperset(map(plain, layout.headings)):
            return Setting(layout.keys[key], f"as in all of {layout.publisher}'s files")
    return None
