"""A project in the making: each key's value with the reason for it, and what is still in doubt."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from featurestore.errors import UserError, suggest
from featurestore.project import Kind
from featurestore.project.schema import as_list

Value = str | list[str]

# Puts a question to the user. The second argument raises ValueError on an answer that will not do.
Ask = Callable[[str, Callable[[str], object]], str]


class Toml(str):
    """A value that is written as TOML already, such as `true` or a table."""


@dataclass(frozen=True)
class Setting:
    """A key's value, and the comment beside it."""

    value: Value
    why: str = ""

    @property
    def items(self) -> list[str]:
        return as_list(self.value)


Settings = dict[str, Setting]


@dataclass
class SourceDraft:
    """One table of the project file, like [load.KEY], with a comment above it."""

    kind: Kind
    key: str
    settings: Settings
    summary: str = ""


@dataclass
class Draft:
    """A project file, and the notes to print beside it."""

    settings: Settings
    sources: list[SourceDraft]
    notes: list[str] = field(default_factory=list)
    suggestions: list[str] = field(default_factory=list)  # Tables that are written commented out.


@dataclass
class Interview:
    """Settles what files cannot tell: by an option, else by asking, else by naming it missing."""

    options: Mapping[str, Value]
    ask: Ask | None = None
    has_several_files: bool = False  # That differ in their columns, or are separate series.
    missing: dict[str, str] = field(default_factory=dict)
    answers: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def given(self, key: str) -> Setting | None:
        return Setting(self.options[key], f"from {option(key)}") if key in self.options else None

    def prefer(self, key: str, stated: Setting | None) -> Setting | None:
        """The option, or what a file states.

        Among several files an option is for those that do not say, so it must not overrule the rest.
        """
        given = self.given(key)
        if not (given and stated) or str(given.value).lower() == str(stated.value).lower():
            return stated or given
        chosen = stated if self.has_several_files else given
        self.notes.append(
            f'{option(key)} is "{given.value}", but a file has "{stated.value}": {stated.why}. '
            f'That file is read with "{chosen.value}".'
        )
        return chosen

    def settle(
        self,
        key: str,
        question: str,
        choices: Sequence[str],
        check: Callable[[str], object] | None = None,
    ) -> Setting:
        """The option of that name, or else the answer to a question."""
        return self.given(key) or self.inquire(key, question, choices, check)

    def inquire(
        self,
        key: str,
        question: str,
        choices: Sequence[str],
        check: Callable[[str], object] | None = None,
    ) -> Setting:
        """With a `check`, the choices are only examples.

        Where nobody can be asked the first choice stands in, so that one run finds every doubt.
        """

        def among_choices(answer: str) -> None:
            if answer not in choices:
                raise ValueError(f'"{answer}" is not a choice. {suggest(answer, choices)}')

        question += f" ({'such as ' if check else ''}{', '.join(choices[:12])})"
        if not self.ask:
            self.missing.setdefault(key, question)
            return Setting(choices[0])
        if question not in self.answers:
            self.answers[question] = self.ask(question, check or among_choices)
        return Setting(self.answers[question], "your answer")

    def conclude(self) -> None:
        """Refuses to go on while any question is open."""
        if self.missing:
            lines = "".join(f"\n  {option(key)}: {why}" for key, why in self.missing.items())
            raise UserError(f"The files cannot tell everything. Run this again with:{lines}")


def option(key: str) -> str:
    return "--" + key.replace("_", "-")
