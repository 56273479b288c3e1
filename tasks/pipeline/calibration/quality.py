"""The message that tells the user how reliable weights calibrated without labels are."""

from countcore.detection.drift import MIN_REFERENCE_COUNT
from countcore.models.weights import Weights

# Upper bounds on the held-out mean absolute error, as a fraction of the mean count.
_MAX_GOOD_RELATIVE_ERROR = 0.12
_MAX_FAIR_RELATIVE_ERROR = 0.25
# With fewer detected frames, the held-out error is not reported.
_MIN_DETECTED_FRAME_COUNT = 8


def describe_calibration_quality(weights: Weights) -> str:
    """Return a message on the reliability of `weights`, or "" if they were fitted to labels.

    Labelled weights need no message, because their error is measured.
    """
    fit = weights.fit
    if fit.is_labelled:
        return ""
    if fit.distrust_reason:
        return (
            f"do not trust this count: {fit.distrust_reason}. "
            "Use a detector, or calibrate with --labels."
        )
    if fit.label_source == "lone walkers":
        return (
            "trust this count only on a wide view of people who walk: without a detector, all "
            "that moves is taken for people, and those who sit are missed."
        )
    if fit.label_source == "clumps":
        return (
            "take this count as rough: the detector knows nobody in this view, so the clumps "
            "that cross it are counted as people."
        )
    if not fit.mean_people:
        return (
            f"the detector saw nobody in {fit.example_count} looks, so what moves is not counted."
        )
    if fit.held_out_mae is None or fit.example_count < _MIN_DETECTED_FRAME_COUNT:
        return f"take this count as rough: {fit.example_count} looks are too few to test it."
    relative_error = round(fit.held_out_mae / max(fit.mean_people, MIN_REFERENCE_COUNT), 2)
    rating = (
        "good"
        if relative_error <= _MAX_GOOD_RELATIVE_ERROR
        else "fair"
        if relative_error <= _MAX_FAIR_RELATIVE_ERROR
        else "poor, so check it with labels"
    )
    return (
        f"on looks left out in turn, the points and the detector differ by {fit.held_out_mae:.1f} "
        f"people ({relative_error:.0%}). That agreement is {rating}."
    )
