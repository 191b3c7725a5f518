"""The exceptions that users are meant to see, and the gravest warning."""

UNTRUSTWORTHY = "do not rely on this result"
"""Stands in each warning about an input that is unlike the training data. Pages and reports put those first, in red."""


class FlowSurvError(Exception):
    """A refusal: one plain message that names the cause and, where there is one, the remedy."""


class WeightsUnavailableError(FlowSurvError):
    """An encoder's weights are not at hand and cannot be downloaded."""
