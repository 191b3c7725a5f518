"""Which columns hold an endpoint's time and its event. The two are always of one endpoint."""

from dataclasses import dataclass
from functools import cached_property

from flowsurv.cohorts.clinical_table import ClinicalTable
from flowsurv.cohorts.columns import OUTCOME_ROLES, are_rivals, endpoint_hinted, endpoint_in
from flowsurv.cohorts.endpoints import ENDPOINTS, OF_DEATH, Endpoint
from flowsurv.errors import FlowSurvError, Option

Roles = dict[str, list[str]]
"""The keys of each outcome role's columns."""

_TIME, _EVENT = ("time", "death", "last"), ("event", "censored")


@dataclass(frozen=True)
class OutcomeColumns:
    """`declared` is the endpoint that a cohort folder states for its plain columns, such as `time` and `event`."""

    table: ClinicalTable
    declared: str | None = None

    @cached_property
    def found(self) -> Roles:
        """The columns that their headers mark as outcomes, of all endpoints."""
        roles = {
            role: list(self.table.roles[role]) if role in ("start", "death", "last") else [] for role in OUTCOME_ROLES
        }
        for key, role in self.table.outcome_roles.items():
            if role == "either":
                cells = self.table.rows[key].dropna()
                role = "time" if cells.str.fullmatch(r"[\d.,]+").all() and cells.nunique() > 3 else "event"
            roles[role].append(key)
        return roles

    @cached_property
    def chosen(self) -> Roles:
        return {role: keys for role, keys in self.table.chosen.items() if role in OUTCOME_ROLES}

    def offered(self) -> list[str]:
        """The endpoints for which the table has a time and an event, without the user's word for it."""
        return [
            name
            for name in ENDPOINTS
            if all(any(self._own(name, asked=False)[role] for role in side) for side in (_TIME, _EVENT))
        ]

    def endpoint(self, asked: Endpoint | None = None) -> Endpoint:
        """The one that was asked for, or that the chosen columns name, or else the folder's own."""
        headers = [self.table.headers[key] for role in (*_EVENT, "time", "death") for key in self.chosen.get(role, [])]
        named = [endpoint_in(header) for header in headers] + [endpoint_hinted(header) for header in headers]
        return asked or ENDPOINTS[next(filter(None, [*named, self.declared]), "os")]

    def roles(self, endpoint: Endpoint) -> Roles:
        """The user's choice displaces all that could rival it. What they did not choose is of the same endpoint."""
        own = self._own(endpoint.name)
        self._check_chosen(endpoint)
        roles = own | self.chosen
        if any(self.chosen.get(role) for role in _EVENT):
            roles |= {role: self.chosen.get(role, []) for role in _EVENT}
        if self.chosen.get("time"):
            roles |= {"death": [], "last": []}
        elif self.chosen.get("death") or self.chosen.get("last"):
            roles |= {"time": [], "last": self.chosen.get("last", self.found["last"])}
        if endpoint.name not in OF_DEATH and not roles["time"]:
            roles |= self._until_progression(roles)
        for side, other in ((("time",), _EVENT), (_EVENT, _TIME)):
            picked = [key for role in side for key in self.chosen.get(role, [])]
            displaced = [key for role in side for key in own[role] if key != "status"]
            is_strange = picked and picked[0] not in self.table.outcome_roles and not self._named(picked[0])
            if is_strange and displaced and not any(self.chosen.get(role) for role in other):
                raise FlowSurvError(
                    f"{self.table.source} has both {self.table.spelled([picked[0], displaced[0]])}, so it is not clear "
                    f"which {other[0]} belongs to {self.table.spelled(picked[:1])}.",
                    kind="which-column",
                    option=Option("columns", other[0]),
                    remedy="Name it with {option}.",
                )
        taken = [key for keys in self.table.chosen.values() for key in keys]
        taken += [key for keys in own.values() for key in keys if any(are_rivals(key, other) for other in taken)]
        return {
            role: [key for key in keys if key not in taken or [key] == self.chosen.get(role)]
            for role, keys in roles.items()
        }

    def of_deaths(self, roles: Roles) -> Roles:
        """What the table says of deaths, apart from the columns that `roles` reads as the event or its time."""
        taken = [key for role in (*_EVENT, "death") for key in roles[role]]
        said = {role: [key for key in self.found[role] if self._named(key) in ("os", None)] for role in _EVENT}
        said["death"] = self.table.event_times["death"]
        return roles | {role: [key for key in keys if key not in taken] for role, keys in said.items()}

    def _until_progression(self, roles: Roles) -> Roles:
        """Follow-up ends at the first progression, or else at the death or the last contact."""
        if not (first := self.chosen.get("death", self.table.event_times["progression"])):
            return {}
        deaths = [key for key in self.table.event_times["death"] if key not in first]
        return {"death": first, "last": [*self.chosen.get("last", self.found["last"]), *deaths]}

    def _named(self, key: str) -> str | None:
        return endpoint_in(self.table.headers[key])

    def _plain(self, endpoint: str, asked: bool = True) -> str:
        """The endpoint for which the columns that name none stand.

        They are overall survival, unless the table holds one outcome alone and the folder or the user says which.
        """
        sides = [{self._named(key) for role in side for key in self.found[role]} for side in (_TIME, _EVENT)]
        named, stated = set.union(*sides) - {None}, self.declared or (endpoint if asked else "os")
        is_alone = all(len(side) <= 1 for side in sides) and named <= {stated}
        return stated if is_alone or (self.declared and stated not in named) else "os"

    def _own(self, endpoint: str, asked: bool = True) -> Roles:
        """The found columns of one endpoint. A death from the disease comes at the time of death."""
        plain = self._plain(endpoint, asked)
        own = {
            role: [key for key in keys if (self._named(key) or plain) == endpoint] for role, keys in self.found.items()
        }
        if endpoint == "dss":
            overall = self._own("os", asked=False)
            if not any(own[role] for role in _TIME):
                own |= {role: overall[role] for role in _TIME}
            if not any(own[role] for role in _EVENT):
                own["event"] = [key for key in overall["event"] if self._gives_cause(key)]
        return own | {"start": self.found["start"]}

    def _gives_cause(self, key: str) -> bool:
        return bool(self.table.rows[key].str.contains("of (?:the )?disease|^dod$", case=False, na=False).any())

    def _check_chosen(self, endpoint: Endpoint) -> None:
        picked = [(role, key) for role in (*_EVENT, "time", "death") for key in self.chosen.get(role, [])]
        is_pinned = any(self._named(key) for _, key in picked)
        for role, key in picked:
            named, hinted = self._named(key), endpoint_hinted(self.table.headers[key])
            if is_pinned and not named and key in self.table.outcome_roles:
                named = self._plain(endpoint.name)
            if named == "os" and endpoint.name == "dss" and (role in _TIME or self._gives_cause(key)):
                continue
            other = named or (hinted if endpoint.name in OF_DEATH else None)
            if other and other != endpoint.name:
                raise FlowSurvError(
                    f"In {self.table.source}, {self.table.headers[key]} is of {ENDPOINTS[other].curve.lower()}, so it "
                    f"cannot be the {role} column of {endpoint.curve.lower()}. "
                    "A time and an event must be of one endpoint.",
                    kind="mixed-endpoints",
                    option=Option("columns", role),
                    remedy="Correct {option}, or rename the column.",
                )
