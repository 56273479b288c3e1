"""Exceptions for errors that a user can correct. Each message is one line that names the cause."""


class PeoplecountError(Exception):
    """Base class of the errors that are reported without a traceback."""


class InputError(PeoplecountError, ValueError):
    """An argument, a setting or a user-written file is invalid."""


class CalibrationError(PeoplecountError):
    """The footage or its labels hold too little information to fit weights."""


class TooFewPedestriansError(CalibrationError):
    """Footage without labels or detections has too few isolated pedestrians to calibrate on."""


class LabelMismatchError(CalibrationError):
    """The labels disagree grossly with the detector's output on the same frames."""
