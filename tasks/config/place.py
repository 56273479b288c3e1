"""Places, such as a shop, a library or a platform, and the entrances that define them."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple, Self

from countcore.errors import InputError
from countcore.frozen_model import FrozenModel
from tasks.config.hours import OpeningHours
from tasks.config.user_files import format_suggestion

CrossingDirection = Literal["forward", "backward"]
OPPOSITE_DIRECTION: dict[CrossingDirection, CrossingDirection] = {
    "forward": "backward",
    "backward": "forward",
}


class Entrance(NamedTuple):
    """A camera's counting line through which people enter and leave a place."""

    camera: str
    line: str
    inward_direction: CrossingDirection
    """The direction of a crossing that enters the place."""


class Place(FrozenModel):
    """Premises whose visitors are counted at their entrances."""

    name: str
    display_name: str = ""
    timezone: str
    entrances: list[Entrance]
    hours: OpeningHours = OpeningHours()
    capacity: float | None = None
    """The maximum number of people allowed inside, or None for no limit."""
    entrance_aliases: list[tuple[Entrance, Entrance]] = []
    """Pairs of an entrance and another line that stands for it in an earlier or a later view."""

    @property
    def doors(self) -> list[list[Entrance]]:
        """Each entrance that is no alias of another, followed by its own aliases."""
        aliases = [alias for _, alias in self.entrance_aliases]
        return [
            [entrance, *(alias for owner, alias in self.entrance_aliases if owner == entrance)]
            for entrance in self.entrances
            if entrance not in aliases
        ]

    def map_entrances(self, function: Callable[[Entrance], Entrance]) -> Self:
        """Return a copy with `function` applied to each entrance and each alias."""
        pairs = [(function(owner), function(alias)) for owner, alias in self.entrance_aliases]
        return self.replace(
            entrances=list(dict.fromkeys(map(function, self.entrances))),
            entrance_aliases=[(owner, alias) for owner, alias in pairs if owner != alias],
        )


def parse_entrance(text: str, lines_by_camera: Mapping[str, set[str]]) -> Entrance:
    """Parse `text` of the form `camera.line:direction`.

    Raise InputError if it is malformed, or names a camera or line not in `lines_by_camera`.
    """
    camera, _, remainder = (token.strip() for token in text.partition("."))
    line, _, direction_text = (token.strip() for token in remainder.rpartition(":"))
    direction = next((name for name in OPPOSITE_DIRECTION if name == direction_text.lower()), None)
    if not line or direction is None:
        raise InputError(f"write {text!r} as CAMERA.LINE:forward or CAMERA.LINE:backward")
    if camera not in lines_by_camera:
        hint = format_suggestion(camera, lines_by_camera)
        raise InputError(f"there is no camera {camera!r}{hint}")
    if line not in lines_by_camera[camera]:
        hint = format_suggestion(line, lines_by_camera[camera])
        raise InputError(f"camera {camera} has no line {line!r}{hint}")
    return Entrance(camera, line, direction)
