"""Encoders against their references, and the way that their weights arrive."""

import argparse
import copy
import functools
import hashlib
import json
import threading
import zlib
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import timm
import torch
from PIL import Image

from flowsurv import FlowSurvError
from flowsurv.errors import WeightsUnavailableError
from flowsurv.runtime.device import CPU, fast_dtype
from flowsurv.slides.embed import embed
from flowsurv.slides.encoders import hub, kernels, weights
from flowsurv.slides.encoders.hipt import load_hipt
from flowsurv.slides.encoders.load import load_encoder, pretrained
from flowsurv.slides.encoders.presets import HIPT_RECIPE, PRESETS, recipe_for, standard_name
from flowsurv.slides.slide import Slide
from tests.conftest import need

TILES = np.random.default_rng(0).integers(0, 256, (2, 224, 224, 3), dtype=np.uint8)


@pytest.fixture(scope="module")
def stand_ins(data, tmp_path_factory):
    """Two DINO training checkpoints, with the seeded tensors for which the authors' outputs are known."""
    folder = tmp_path_factory.mktemp("hipt")
    shapes = json.loads((data / "hipt-encoder" / "shapes.json").read_text())
    for (name, tensors), prefix in zip(shapes.items(), ("backbone.", "module.backbone."), strict=True):
        teacher = {"head.last_layer.weight_g": torch.ones(4, 1)}
        for key, shape in tensors.items():
            values = np.random.RandomState(zlib.crc32(f"{name}/{key}".encode())).standard_normal(shape) * 0.05
            teacher[prefix + key] = torch.tensor(values + ("norm" in key and key.endswith("weight"))).float()
        rest = {"optimizer": {"param_groups": [{"lr": np.float64(1e-4)}]}, "args": argparse.Namespace(arch="vit")}
        torch.save({"teacher": teacher, "student": {}, "epoch": 100, **rest}, folder / f"{name}.pth")
    return folder


@pytest.fixture
def published(stand_ins, monkeypatch, tmp_path):
    """Take the stand-ins for the published files."""
    contents = {file.name: (stand_ins / file.name).read_bytes() for file in weights.HIPT_FILES}
    files = [weights.Published(name, len(raw), hashlib.sha256(raw).hexdigest()) for name, raw in contents.items()]
    monkeypatch.setattr(weights, "HIPT_FILES", files)
    monkeypatch.setenv("FLOWSURV_CACHE", str(tmp_path))


@pytest.fixture
def requests_seen(stand_ins, monkeypatch):
    seen = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            seen.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=stand_ins)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv(weights.SOURCE_VARIABLE, f"http://127.0.0.1:{server.server_port}")
        yield seen
        server.shutdown()


def test_hipt_matches_its_authors_network_on_a_crop(data, stand_ins):
    network = load_hipt(*(stand_ins / file.name for file in weights.HIPT_FILES), CPU, torch.float32)
    with Slide(data / "slides" / "CMU-1-Small-Region.svs") as slide:
        grids = network.grids(np.asarray(slide.read(768, 1024, (768, 512), (768, 512)))[None])
    with np.load(data / "hipt-encoder" / "expected.npz") as expected:
        np.testing.assert_allclose(grids.reshape(6, 384), expected["crop_patch_features"], atol=1e-4)
        np.testing.assert_allclose(network.pool(grids)[0], expected["crop_region_feature"], atol=1e-4)


def test_hipt_in_bfloat16_stays_close_to_its_authors_network(data, stand_ins, monkeypatch):
    """A processor without bfloat16 emulates it here."""
    monkeypatch.setattr(kernels, "_ONEDNN", kernels._ONEDNN and fast_dtype(CPU) == torch.bfloat16)
    network = load_hipt(*(stand_ins / file.name for file in weights.HIPT_FILES), CPU, torch.bfloat16)
    with Slide(data / "slides" / "CMU-1-Small-Region.svs") as slide:
        grids = network.grids(np.asarray(slide.read(768, 1024, (512, 256), (512, 256)))[None])
    with np.load(data / "hipt-encoder" / "expected.npz") as expected:
        cosines = torch.cosine_similarity(torch.tensor(grids[0, 0]), torch.tensor(expected["crop_patch_features"][:2]))
    assert 0.9995 < cosines.min() < 1 - 1e-6


def test_a_whole_slide_gives_the_authors_features_with_downloaded_weights(
    data, published, requests_seen, caplog, monkeypatch
):
    def progress(task, done, total):
        assert "non-commercial" in caplog.text and " GB " in caplog.text

    monkeypatch.setenv("FLOWSURV_FLOAT32", "1")
    bag = embed(data / "slides" / "CMU-1-Small-Region.svs", HIPT_RECIPE, mpp=0.5, progress=progress)
    with np.load(data / "hipt-encoder" / "expected.npz") as expected:
        np.testing.assert_allclose(bag.features, expected["full_region_feature"][None], atol=1e-4)
    assert (bag.coords.tolist(), bag.side, bag.weights) == ([[0, 0]], 4096, "")
    load_encoder("hipt")
    assert len(requests_seen) == 2 and weights.download_notice("hipt") is None


def test_damaged_weights_in_the_cache_are_fetched_again(published, requests_seen):
    paths, _ = weights.hipt_weights(lambda *_: None)
    paths[1].write_bytes(b"damaged")
    assert weights.hipt_weights(lambda *_: None) == (paths, True) and len(requests_seen) == 3


def test_a_download_with_another_hash_is_discarded(requests_seen, monkeypatch, tmp_path):
    monkeypatch.setenv("FLOWSURV_CACHE", str(tmp_path))
    with pytest.raises(WeightsUnavailableError, match="wrong SHA-256"):
        load_encoder("hipt")
    assert not list(tmp_path.rglob("*.pth"))


def test_other_weights_in_a_folder_are_used_only_on_purpose(stand_ins, monkeypatch):
    monkeypatch.setenv(weights.SOURCE_VARIABLE, str(stand_ins))
    with pytest.raises(WeightsUnavailableError, match="SHA-256"):
        load_encoder("hipt")
    monkeypatch.setenv(weights.UNCHECKED_VARIABLE, "1")
    assert load_encoder("hipt").variant


def test_without_the_weights_the_user_is_told_what_to_do(monkeypatch, tmp_path):
    monkeypatch.setenv(weights.SOURCE_VARIABLE, str(tmp_path))
    with pytest.raises(WeightsUnavailableError, match=r"dino.pth and https.*vit4k.*1\.1 GB.*tcga-coadread"):
        load_encoder("hipt")


def load_or_skip(name):
    try:
        return load_encoder(name)
    except WeightsUnavailableError:
        need(False, f"needs {name}, which downloads on first use")


def normalised(colours):
    mean, sd = torch.tensor(colours)
    return ((torch.tensor(TILES) / 255 - mean) / sd).permute(0, 3, 1, 2)


@torch.no_grad()
def test_a_timm_model_by_name_matches_timms_own_pipeline():
    features = load_or_skip("hf-hub:timm/resnet18.a1_in1k")(TILES)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model) | {"crop_pct": 1.0})
    expected = model(torch.stack([transform(Image.fromarray(tile)) for tile in TILES]))
    np.testing.assert_allclose(features, expected, atol=1e-3)


@torch.no_grad()
def test_a_transformers_model_by_name_matches_its_own_pipeline(monkeypatch):
    from transformers import AutoImageProcessor, AutoModel

    monkeypatch.setenv("FLOWSURV_FLOAT32", "1")
    features = load_or_skip("facebook/dinov2-small")(TILES)
    inputs = AutoImageProcessor.from_pretrained("facebook/dinov2-small")(
        list(TILES), do_resize=False, return_tensors="pt"
    )
    expected = AutoModel.from_pretrained("facebook/dinov2-small")(**inputs).pooler_output
    np.testing.assert_allclose(features, expected, atol=1e-3)


@pytest.mark.parametrize("name", PRESETS)
@torch.no_grad()
def test_a_preset_pools_and_normalises_as_its_card_says(monkeypatch, name):
    """On a narrow network of the same kind, with registers where the real one has them."""
    from transformers import Dinov2Config, Dinov2Model

    if PRESETS[name].library == "timm":
        registers = {"virchow2": 4, "h-optimus-0": 4, "h-optimus-1": 4}.get(name, 0)
        narrow = {"embed_dim": 24, "depth": 1, "num_heads": 2, "mlp_ratio": 4, "pretrained": False}
        create = functools.partial(timm.create_model, "vit_small_patch16_224", reg_tokens=registers)
        monkeypatch.setattr(timm, "create_model", lambda _, **options: create(**options | narrow))
    else:
        model = Dinov2Model(Dinov2Config(hidden_size=24, num_hidden_layers=1, num_attention_heads=2))
        monkeypatch.setattr(hub, "_automodel", lambda _: model)
    monkeypatch.setattr(hub, "hub_folder", lambda *_: None)
    found = hub.load_pretrained(name)
    model = copy.deepcopy(found.network.model)
    monkeypatch.setattr(hub, "load_pretrained", lambda _: found)
    features = pretrained(name, torch.float32)(TILES)

    colours = {"m": [[0.5] * 3] * 2, "h": [[0.707223, 0.578729, 0.703617], [0.211883, 0.230117, 0.177517]]}
    pixels = normalised(colours.get(name[0], [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]))
    tokens = model.forward_features(pixels) if PRESETS[name].library == "timm" else model(pixels).last_hidden_state
    first_patch = {"virchow": 1, "virchow2": 5, "midnight": 1}.get(name)
    expected = torch.cat([tokens[:, 0], tokens[:, first_patch:].mean(1)], 1) if first_patch else tokens[:, 0]
    np.testing.assert_allclose(features, expected, atol=1e-4)


def test_an_encoder_has_one_name_and_its_own_tiling():
    assert {standard_name(name) for name in ("uni", "uni_v1", "mahmood-uni", "hf-hub:MahmoodLab/uni")} == {"uni"}
    assert recipe_for("HIPT") == HIPT_RECIPE and recipe_for("uni_v2", stain="macenko").tile_um == 128
    with pytest.raises(FlowSurvError, match="no encoder 'resnet5000'"):
        load_encoder("resnet5000")
