"""What a source's files had made known by a moment, by the rules of docs/time.md in plain loops.

It shares no code with the product, and knows files by who they are, whatever they are called.
"""

from collections import defaultdict
from datetime import timedelta

from oracle import filled

WEEK = timedelta(days=7)


class Source:
    """Measurements. `due_after` runs from `valid_at`, for rows that state no time."""

    def __init__(self, due_after=None, priority=1):
        self.due_after, self.priority = due_after, priority
        self.versions = defaultdict(list)  # By (name, valid_at, stated_at): (known_at, value).
        self.in_file = {}  # By file and that key: its last value.
        self.looks = []  # Each build's time, and the first valid_at that it held of each name.

    def due(self, valid_at, stated_at):
        return stated_at or valid_at + self.due_after

    def was_awaited(self, name, valid_at, held_from):
        return name in held_from and held_from[name] <= valid_at

    def build(self, at, files):
        """`files` maps a file to its {(name, valid_at, stated_at): value}. None is a blank."""
        stored = set(self.versions)
        for file in sorted(files):
            for key, value in files[file].items():
                before = self.in_file.get((file, key))
                if value == before or (value is None and self.versions[key][-1][1] != before):
                    continue
                self.in_file[file, key] = value
                name, valid_at, stated_at = key
                due = self.due(valid_at, stated_at)
                is_late = any(
                    due <= look < due + WEEK and self.was_awaited(name, valid_at, held_from)
                    for look, held_from in self.looks
                )
                self.versions[key].append(
                    (max(at, due) if key in stored or is_late else due, value)
                )
        held_from = {}
        for name, valid_at, _ in self.versions:
            held_from[name] = min(held_from.get(name, valid_at), valid_at)
        self.looks.append((at, held_from))

    def standing(self, name, at):
        """(stated_at, valid_at, value) for all that was known and not withdrawn, as stated in turn."""
        rows = []
        for (own, valid_at, stated_at), versions in self.versions.items():
            known = [value for known_at, value in versions if own == name and known_at <= at]
            if known and known[-1] is not None:
                rows.append((stated_at or valid_at, valid_at, known[-1]))
        return sorted(rows)


class Runs(Source):
    """Forecast runs, which are due `due_after` they were issued and last for `max_age`."""

    def __init__(self, due_after, max_age):
        super().__init__(due_after)
        self.max_age = max_age

    def due(self, valid_at, stated_at):
        return stated_at + self.due_after

    def was_awaited(self, name, valid_at, held_from):
        return name in held_from

    def newest(self, name, at):
        """Each run is interpolated on its own, and later issues cover earlier ones."""
        runs = defaultdict(dict)
        for issued_at, valid_at, value in self.standing(name, at):
            if at < issued_at + self.max_age:
                runs[issued_at][valid_at] = value
        return {
            valid_at: v
            for issued_at in sorted(runs)
            for valid_at, v in filled(runs[issued_at]).items()
        }


def known(sources, name, at):
    """{valid_at: value}, from the source of the highest priority that has one."""
    return {
        valid_at: value
        for source in sorted(sources, key=lambda source: source.priority)
        for _, valid_at, value in source.standing(name, at)
    }
