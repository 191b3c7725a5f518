"""The outcomes that a model can learn, and the words that labels need for each."""

from dataclasses import dataclass
from typing import Literal

from flowsurv.errors import FlowSurvError, Option, counted

EndpointName = Literal["os", "dss", "pfi", "pfs", "dfs"]
OF_DEATH = ("os", "dss")
"""The endpoints whose event is a death. The others count a return of the disease."""


@dataclass(frozen=True)
class Endpoint:
    name: EndpointName
    curve: str
    """The name of the curve, as a title."""
    event: str
    events: str
    happened: str
    """Completes "This patient …" for one who had the event."""
    spared: str
    """Completes "The chance of being …" for one who did not."""

    def count(self, events: int) -> str:
        """Such as "185 deaths"."""
        return counted(events, self.event, self.events)


_ALL = (
    Endpoint("os", "Overall survival", "death", "deaths", "died", "alive"),
    Endpoint(
        *("dss", "Disease-specific survival", "death from the disease", "deaths from the disease"),
        *("died of the disease", "spared death from the disease"),
    ),
    Endpoint("pfi", "Progression-free interval", "progression", "progressions", "progressed", "free of progression"),
    Endpoint(
        *("pfs", "Progression-free survival", "progression or death", "progressions or deaths"),
        *("progressed or died", "alive without progression"),
    ),
    Endpoint("dfs", "Disease-free survival", "relapse", "relapses", "relapsed", "free of disease"),
)
ENDPOINTS: dict[str, Endpoint] = {endpoint.name: endpoint for endpoint in _ALL}


def endpoint_named(name: str) -> Endpoint:
    """The endpoint that a user named, in any letter case."""
    if found := ENDPOINTS.get(name.strip().lower()):
        return found
    raise FlowSurvError(
        f"There is no endpoint '{name}'. The endpoints are {', '.join(ENDPOINTS)}.",
        option=Option("endpoint"),
        remedy="Give one of them with {option}.",
    )
