"""A project in the making: each key's value with the reason for it, and what is still in doubt."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from featurestore.errors import UserError, suggest
from featurestore.project import Kind

Value = str | list[str]

# Puts a question to the user. The second argument raises ValueError on an answer that will not do.
Ask = Callable[[str, Callable[[str], object]], str]


@dataclass(frozen=True)
class Setting:
    value: Value
    why: str = ""
    guessed: bool = False


Settings = dict[str, Setting]


@dataclass
class SourceDraft:
    kind: Kind
    key: str
    settings: Settings
    summary: str = ""


@dataclass
class Draft:
    settings: Settings
    sources: list[SourceDraft]
    notes: list[str] = field(default_factory=list)
    suggestions: list[str] = field(default_factory=list)  # Tables that are written commented out.

    @property
    def guesses(self) -> list[str]:
        tables = {"": self.settings} | {f" in [{s.kind}.{s.key}]": s.settings for s in self.sources}
        return [
            f'{key} = "{setting.value}"{place}: {setting.why}.'
            for place, settings in tables.items()
            for key, setting in settings.items()
            if setting.guessed
        ]


@dataclass
class Interview:
    """Settles what files cannot tell: by an option, else by asking, else by naming it missing."""

    options: Mapping[str, Value]
    ask: Ask | None = None
    missing: dict[str, str] = field(default_factory=dict)
    answers: dict[str, str] = field(default_factory=dict)

    def given(self, key: str) -> Setting | None:
        return Setting(self.options[key], f"from {option(key)}") if key in self.options else None

    def settle(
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

        if given := self.given(key):
            return given
        question += f" ({'such as ' if check else ''}{', '.join(choices[:12])})"
        if self.ask:
            if question not in self.answers:
                self.answers[question] = self.ask(question, check or among_choices)
            return Setting(self.answers[question], "your answer")
        self.missing.setdefault(key, question)
        return Setting(choices[0])

    def confirm(
        self,
        key: str,
        found: Setting,
        question: str,
        choices: Sequence[str],
        check: Callable[[str], object] | None = None,
    ) -> Setting:
        """A guess stands only where nobody can be asked."""
        return self.settle(key, question, choices, check) if found.guessed and self.ask else found

    def conclude(self) -> None:
        if self.missing:
            lines = "".join(f"\n  {option(key)}: {why}" for key, why in self.missing.items())
            raise UserError(f"The files cannot tell everything. Run this again with:{lines}")


def option(key: str) -> str:
    return "--" + key.replace("_", "-")
