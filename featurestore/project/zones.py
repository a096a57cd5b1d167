"""Time zones, and moments that users type."""

from datetime import UTC, date, datetime, time
from zoneinfo import ZoneInfo, available_timezones

from featurestore.errors import UserError, suggest
from featurestore.project.durations import Written


class Zone(Written):
    """An IANA time zone, in any letter case."""

    def __init__(self, text: str) -> None:
        self.text = text.strip()
        try:
            self.info = ZoneInfo(self.text)
        except (KeyError, ValueError, OSError):
            names = {name.lower(): name for name in sorted(available_timezones())}
            if self.text.lower() not in names:
                nearest = suggest(self.text, names.values())
                raise ValueError(
                    f'"{text}" is not a time zone. '
                    + (nearest if nearest.endswith("?") else 'Use a name like "Europe/Paris".')
                ) from None
            self.text = names[self.text.lower()]
            self.info = ZoneInfo(self.text)

    def moment(self, written: str | date) -> datetime:
        """The instant meant, in UTC. A time without an offset is on this zone's clock."""
        try:
            value = datetime.fromisoformat(written.strip()) if isinstance(written, str) else written
        except ValueError:
            raise UserError(
                f'"{written}" is not a time. Write it like "2024-01-15 10:00" or '
                '"2024-01-15T15:00Z".'
            ) from None
        if not isinstance(value, datetime):
            value = datetime.combine(value, time())
        if not 1000 <= value.year <= 9000:
            raise UserError(f'"{written}" is not in the years 1000 to 9000. Check its year.')
        return (value if value.tzinfo else value.replace(tzinfo=self.info)).astimezone(UTC)

    def clock_text(self, moment: datetime) -> str:
        """An instant as people here read it, like `2024-01-15 10:00 EST`."""
        return f"{moment.astimezone(self.info):%Y-%m-%d %H:%M %Z}"

    def day(self, written: str | date) -> date:
        """The local day meant."""
        return self.moment(written).astimezone(self.info).date()
