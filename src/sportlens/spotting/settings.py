"""What a spotter has learnt besides its weights. docs/formats.md describes how it is stored."""

from typing import Any, Literal

from pydantic import Field

from sportlens.athletes.record import RECORD_VERSION
from sportlens.core.settings import Settings
from sportlens.spotting.features import FEATURES_VERSION


class SpotterSettings(Settings):
    tags: dict[str, list[str]] = Field(default_factory=dict)
    """The values of each tag that is learnt beside the label."""
    reach_s: list[float] = Field(default_factory=list)
    """How far each class's segment reaches to each side of its moment."""
    repeat_cost: float = 0
    """The log odds against one side acting twice in a row, as the labels show them."""
    least_gap_s: float = 0
    """The labels have hardly any moments that are closer together."""
    threshold: float = 0.35
    """A peak of this height is as likely to be a moment as not."""
    peak_steps: int = 5
    """A peak is the highest point within this many steps to each side."""
    is_sided: bool = False
    """Some label or tag names a side or a hand, so a mirror would make it untrue."""
    order: list[int] = Field(default_factory=list)
    """The classes in the order in which they always follow each other, if they do."""
    longest_gaps_s: list[float] = Field(default_factory=list)
    """The longest time that may pass between each two classes of that order."""
    close_pairs: list[tuple[int, int]] = Field(default_factory=list)
    """The pairs of classes that one athlete may do within a few frames of each other."""
    athletes: int = 0
    """How many athletes the labels usually had in view, or 0 if that varies."""
    unsure_class: int | None = None
    """This class is the answer where it is unsure which of `unsure_among` a moment is."""
    unsure_among: list[int] = Field(default_factory=list)
    knows_hands: bool = False
    """Whether the values are learnt of right-handers alone, and two more logits tell those."""
    listens: bool = False
    """Whether its moments make a click, which then confirms them and times them."""
    has_rallies: bool = False
    """Whether moments come in rallies, so that one alone is a ball that is knocked back."""
    players: Literal["places", "kits"] = "places"
    """What tells who acted. With no `kits`, people are named after the colours that they wear."""
    kits: list[tuple[str, list[float]]] = Field(default_factory=list)
    """A player's name and their six numbers of colour, for each video in which they were tagged."""
    record_version: Literal[1, 2] = RECORD_VERSION  # type: ignore[assignment]
    features_version: Literal[1, 2] = FEATURES_VERSION  # type: ignore[assignment]

    @property
    def curves(self) -> int:
        """Classes that exclude each other share one curve. Otherwise each has its own."""
        return len(self.reach_s) if self.order or self.close_pairs else 1


class SpotterDescription(Settings):
    """The content of a spotter's model.json."""

    format: Literal["sportlens-model"] = "sportlens-model"
    format_version: Literal[3] = 3
    kind: Literal["moments"] = "moments"
    classes: list[str] = Field(min_length=1)
    training_counts: list[int]
    settings: SpotterSettings
    digest: str = ""
    """The SHA-256 of the file of weights."""
    recipe: dict[str, Any] = Field(default_factory=dict)
    """How it was trained. A record: finding moments reads none of it."""
