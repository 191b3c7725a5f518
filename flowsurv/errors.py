"""What users are told: notes that accompany a result, and refusals.

Both are records. Code decides by `kind`, `severity` and `option`, never by the words. The words name no flag, keyword
or control: each interface puts its own name for the option into the remedy.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum

_ALIKE_SHOWN = 3


class Severity(IntEnum):
    INFO = 0
    """Says how an input was read."""
    WARNING = 1
    """Something was left out or assumed, which may change the result."""
    UNRELIABLE = 2
    """The result must not be relied on. Pages and reports put these first, in red."""


@dataclass(frozen=True)
class Option:
    """A keyword of the Python API, such as `time_unit`. `key` picks an entry of one that takes a mapping."""

    name: str
    key: str | None = None


Wording = Callable[[Option], str | None]
"""An interface's name for an option, or None if it has no such control."""


def in_python(option: Option) -> str:
    return f"{option.name}={{'{option.key}': …}}" if option.key else f"{option.name}=…"


@dataclass(frozen=True)
class Note:
    kind: str
    """A short, stable name that like notes share, such as `no-outcome`."""
    text: str
    """Whole sentences, which make sense without the remedy."""
    severity: Severity = Severity.WARNING
    option: Option | None = None
    """The option at fault, or the one that answers the question."""
    remedy: str = ""
    """A sentence in which `{option}` stands for that option's name."""

    def worded(self, wording: Wording = in_python) -> str:
        """The text and the remedy. An interface that lacks the option gets the text alone."""
        name = wording(self.option) if self.option else ""
        return self.text if name is None else f"{self.text} {self.remedy.replace('{option}', name)}".rstrip()

    def __str__(self) -> str:
        return self.worded()


def counted(number: float, one: str, many: str = "") -> str:
    """Such as "1 month" or "1,200 patients", in whole numbers. `many` is for words that do not just add an s."""
    return f"{number:,.0f} {one if round(number) == 1 else many or f'{one}s'}"


def as_lines(notes: Iterable[Note], wording: Wording = in_python) -> list[str]:
    """For showing: the gravest first, without repeats, and of many notes of one kind the first few and a count."""
    ordered = sorted(dict.fromkeys(notes), key=lambda note: -note.severity)
    total, seen, lines = Counter(note.kind for note in ordered), Counter[str](), []
    for note in ordered:
        seen[note.kind] += 1
        rest = total[note.kind] - _ALIKE_SHOWN
        if rest <= 1 or seen[note.kind] < _ALIKE_SHOWN:
            lines.append(note.worded(wording))
        elif seen[note.kind] == _ALIKE_SHOWN:
            lines.append(f"{note.worded(wording)} There are {rest:,} more like this.")
    return lines


class FlowSurvError(Exception):
    """A refusal: one plain message that names the cause and, where there is one, the remedy. `note` is its record."""

    def __init__(self, text: str, *, kind: str = "refused", option: Option | None = None, remedy: str = "") -> None:
        super().__init__(text)
        self.note = Note(kind, text, Severity.UNRELIABLE, option, remedy)

    def __str__(self) -> str:
        return str(self.note)


class WeightsUnavailableError(FlowSurvError):
    """An encoder's weights are not at hand and cannot be downloaded."""
