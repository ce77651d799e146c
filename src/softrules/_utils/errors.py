"""The exception and the warnings that report a problem with the user's input."""


class InputError(ValueError):
    """A table, model file or option is invalid. The message is one line that names the cause."""


class LeakWarning(UserWarning):
    """A column leaks the target."""


class QualityWarning(UserWarning):
    """The metrics may mislead, or they show a model that is no better than a constant."""


class DriftWarning(UserWarning):
    """Rows have unseen categories, new missing values or numbers far outside the training range."""
