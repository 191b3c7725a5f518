"""An encoder whose features can be checked by eye."""

import pytest
import torch

from flowsurv.slides.encoders.load import Encoder


class MeanColour(torch.nn.Module):
    """A tile's mean colour, scaled to about 1 and repeated to the 12 values that the small model takes."""

    def __init__(self):
        super().__init__()
        self.batches = []

    @property
    def tiles(self):
        return sum(self.batches)

    def forward(self, pixels):
        self.batches.append(len(pixels))
        return ((pixels.float().mean((2, 3)) - 160) / 30).repeat(1, 4)


@pytest.fixture
def counter(monkeypatch, tmp_path):
    """Stands in for every encoder and counts the tiles that it is given. The cache starts empty."""
    network = MeanColour()
    encoder = Encoder.of(network, 32)
    encoder.batch, encoder.streams = 4, 3
    monkeypatch.setattr("flowsurv.slides.embed.load_encoder", lambda *_: encoder)
    monkeypatch.setenv("FLOWSURV_CACHE", str(tmp_path / "cache"))
    return network
