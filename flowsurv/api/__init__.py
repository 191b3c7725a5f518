"""The Python interface. The command and the dashboard call the same functions."""

from flowsurv.api.model import Model, load

__all__ = ["Model", "load"]
