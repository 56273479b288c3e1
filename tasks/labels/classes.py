"""Selection of the classes in a label file that denote people."""

import re
from collections import Counter
from collections.abc import Sequence

from tasks.labels.label import Label, LabelError, make_point_box

_QUALIFIER_REGEX = r"(?:standing|sitting|seated|walking|moving|occluded|full|whole|male|female)"


def _compile_class_pattern(names_regex: str) -> re.Pattern[str]:
    """Compile `names_regex`, extended by optional qualifiers, plural `s` and trailing number."""
    return re.compile(
        rf"(?:{_QUALIFIER_REGEX} )?(?:{names_regex})s?(?: {_QUALIFIER_REGEX})?(?: ?\d+)?"
    )


_PERSON_PATTERNS_BY_RANK = (
    _compile_class_pattern(
        r"|person|people|pedestrian|ped|human|(?:wo)?m[ae]n|male|female|adult|child|children|kid"
        r"|boy|girl|customer|visitor|shopper|passenger|student|staff|employee|worker|walker"
        r"|personne|persona|personen|persoon|pessoa|mensch|人|行人"
    ),
    _compile_class_pattern(r"(?:person |human )?(?:full)?body|torso"),
    _compile_class_pattern(r"(?:person |human )?head(?: point)?"),
    _compile_class_pattern(r"face"),
)
"""A file may label the same people in several ways, so only its lowest rank is counted."""

_MIN_HEAD_RANK = 2
_NON_PERSON_PATTERN = _compile_class_pattern(
    r"car|van|truck|bus|train|tram|(?:other )?vehicle|bicycle|bike|motor(?:cycle|bike)|scooter|dog"
    r"|cat|bird|animal|bag|trolley|pram|mannequin|distractor|occluder|reflection|crowd|background"
    r"|ignored? .*|person on vehicle|static person"
)


def is_known_class(class_name: str) -> bool:
    """Return whether `class_name` is a recognised class, of people or of other objects."""
    return bool(class_name) and (
        _get_person_rank(class_name) is not None
        or bool(_NON_PERSON_PATTERN.fullmatch(_normalise_class_name(class_name)))
    )


def filter_person_labels(labels: Sequence[Label]) -> tuple[list[Label], Counter[str]]:
    """Return `labels` with only people's boxes, and the number of removed boxes by class.

    A label that loses its box stays, so that its frame remains labelled. A head's box becomes a
    point, since its height is not a person's. Raise LabelError if no box is of a person class.
    """
    box_counts = Counter(label.class_name for label in labels if label.box)
    ranks = {name: rank for name in box_counts if (rank := _get_person_rank(name)) is not None}
    # If a file's only class has an unrecognised name, it can hardly be anything but people.
    if len(box_counts) == 1 and not any(map(is_known_class, box_counts)):
        ranks = dict.fromkeys(box_counts, 0)
    if box_counts and not ranks:
        class_list = ", ".join(map(repr, list(box_counts)[:10]))
        raise LabelError(0, f"no class is named person, pedestrian or head; there are {class_list}")
    best_rank = min(ranks.values(), default=0)
    are_heads = best_rank >= _MIN_HEAD_RANK

    def convert_label(label: Label) -> Label:
        if label.box and ranks.get(label.class_name) != best_rank:
            return label._replace(box=None)
        return (
            label._replace(box=make_point_box(*label.box[:2])) if label.box and are_heads else label
        )

    excluded_counts = Counter(
        {name: count for name, count in box_counts.items() if ranks.get(name) != best_rank}
    )
    return list(map(convert_label, labels)), excluded_counts


def _normalise_class_name(class_name: str) -> str:
    return re.sub(r"[-_ ]+", " ", class_name.strip().lower())


def _get_person_rank(class_name: str) -> int | None:
    """Return the index of the first person pattern that `class_name` matches, or None."""
    return next(
        (
            rank
            for rank, pattern in enumerate(_PERSON_PATTERNS_BY_RANK)
            if pattern.fullmatch(_normalise_class_name(class_name))
        ),
        None,
    )
