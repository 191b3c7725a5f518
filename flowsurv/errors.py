"""The one exception that users are meant to see."""


class FlowSurvError(Exception):
    """A refusal: one plain message that names the cause and, where there is one, the remedy."""
