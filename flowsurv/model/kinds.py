"""The model that belongs to each kind of architecture."""

from flowsurv.model.config import Architecture, Kind
from flowsurv.model.fold import FoldModel
from flowsurv.model.layout import Layout
from flowsurv.model.standard.fold import StandardModel
from flowsurv.model.tokens.format1 import Format1Model
from flowsurv.model.tokens.paper import PaperModel

_MODELS: dict[Kind, type[FoldModel]] = {"standard": StandardModel, "paper": PaperModel, "format1": Format1Model}


def new_model(layout: Layout, sizes: Architecture) -> FoldModel:
    return _MODELS[sizes.kind](layout, sizes)
