"""Encoder weights with no network or a bad one. Every host here is on loopback."""

import hashlib
import json
import re
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
import timm
import torch
from huggingface_hub import constants, file_download
from safetensors.torch import save

from flowsurv.errors import WeightsUnavailableError
from flowsurv.files.atomic import new_file
from flowsurv.runtime.progress import silent
from flowsurv.slides.encoders import weights
from flowsurv.slides.encoders.hub import load_pretrained
from flowsurv.slides.encoders.hub_files import WEIGHTS
from flowsurv.slides.encoders.weights import hipt_weights, resnet50_weights

COMMIT = "0" * 40
CONTENT = b"weights" * 100
RESNET50 = f"/{weights.RESNET50}/resolve/main/{WEIGHTS}"


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Stands in for Hugging Face and for GitHub, with empty caches. A `fault` is "down", "cut" or a status."""
    state = SimpleNamespace(files={RESNET50: CONTENT}, fault=None, asked=[])

    def listing(path):
        if not (asked := re.match(r"/api/models/([^/]+/[^/?]+)(/tree)?", path)):
            return None
        files = {name.partition("/main/")[2]: len(body) for name, body in state.files.items() if asked[1] in name}
        tree = [{"type": "file", "path": name, "size": size, "oid": COMMIT} for name, size in files.items()]
        model = {"id": asked[1], "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
        return json.dumps(tree if asked[2] else model).encode()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            if not self.path.startswith("/api/") or self.path.startswith("/api/models/"):
                state.asked.append(self.path)
            if state.fault == "down":
                return self.connection.shutdown(socket.SHUT_RDWR)
            body = listing(self.path) or state.files.get(self.path.replace(COMMIT, "main"), b"")
            self.send_response(state.fault if isinstance(state.fault, int) else 200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("X-Repo-Commit", COMMIT)
            if not body and not state.fault:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body[:10] if state.fault == "cut" and "/api/" not in self.path else body)
            return None

        def do_GET(self):
            self.do_HEAD()

        def log_message(self, *_):
            pass

    def resolve(name, *arguments, real=socket.getaddrinfo, **options):
        if name != "127.0.0.1":
            pytest.fail(f"{name} was asked for")
        return real(name, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    digest = hashlib.sha256(CONTENT).hexdigest()
    monkeypatch.setattr(weights, "RESNET50_SHA256", digest)
    monkeypatch.setattr(weights, "HIPT_FILES", [weights.Published(name, 700, digest) for name in ("a.pth", "b.pth")])
    monkeypatch.setattr(file_download, "time", SimpleNamespace(sleep=lambda _: None))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        for module in (constants, file_download):  # Older releases copy it on import.
            monkeypatch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setenv(weights.SOURCE_VARIABLE, address)
        monkeypatch.setenv("FLOWSURV_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield state
        server.shutdown()


def refusal(function, *arguments):
    """The message, and the folder that it says to put files into."""
    with pytest.raises(WeightsUnavailableError) as raised:
        function(*arguments)
    message = str(raised.value)
    folder = re.search(r" into (.+?)(\.$|, or into)", message)
    return message, folder and Path(folder[1])


def tiny_encoder(name):
    """A repository's name and files, some pixels, and the features that its network gives them."""
    from transformers import Dinov2Config, Dinov2Model

    pixels = torch.rand(1, 3, 28, 28)
    if name == "owner/transformer":
        model = Dinov2Model(Dinov2Config(hidden_size=8, num_hidden_layers=1, num_attention_heads=2, image_size=28))
        tensors = list(model.eval().state_dict().items())
        shards = {f"model-{number}.safetensors": dict(tensors[number::2]) for number in range(2)}
        index = {"metadata": {}, "weight_map": {key: file for file, shard in shards.items() for key in shard}}
        settings = {
            "config.json": model.config.to_dict(),
            "preprocessor_config.json": {"size": 28},
            f"{WEIGHTS}.index.json": index,
        }
        repository, features = name, model(pixels).pooler_output
    else:
        model = timm.create_model("test_resnet").eval()
        shards = {WEIGHTS: model.state_dict()}
        config = {"architecture": "test_resnet", "pretrained_cfg": {"classifier": "fc"}}
        settings = {"config.json": config} if "/" in name else {}
        repository = name if "/" in name else f"timm/{name}"
        features = model.forward_head(model.forward_features(pixels), pre_logits=True)
    files = {file: json.dumps(content).encode() for file, content in settings.items()}
    files |= {file: save(shard, {"format": "pt"}) for file, shard in shards.items()}
    return repository, files, pixels, features


ENCODERS = ["test_resnet.r160_in1k", "owner/timm", "owner/transformer"]


def test_resnet50_is_downloaded_once(host):
    assert resnet50_weights().read_bytes() == CONTENT
    host.asked.clear()
    assert resnet50_weights().read_bytes() == CONTENT and not host.asked


@pytest.mark.parametrize("fault", ["down", 503])
def test_resnet50_is_asked_for_once_and_can_be_carried_over_as_the_message_says(host, fault):
    host.fault = fault
    message, folder = refusal(resnet50_weights)
    assert f"https://huggingface.co/{weights.RESNET50} " in message and WEIGHTS in message
    assert len(host.asked) == 1
    (folder / WEIGHTS).write_bytes(CONTENT)
    assert resnet50_weights() == folder / WEIGHTS and len(host.asked) == 1


def test_a_cut_off_resnet50_is_not_kept(host):
    host.fault = "cut"
    assert "cut off" in refusal(resnet50_weights)[0]
    host.fault = None
    assert resnet50_weights().read_bytes() == CONTENT


def test_another_file_under_the_name_of_resnet50s_is_refused_until_it_is_replaced(host):
    resnet50_weights().write_bytes(b"other")
    message, folder = refusal(resnet50_weights)
    assert "another model's" in message
    (folder / WEIGHTS).write_bytes(CONTENT)
    assert resnet50_weights().read_bytes() == CONTENT


@pytest.mark.parametrize("name", ENCODERS)
def test_an_encoder_that_was_cut_off_is_finished_and_then_needs_no_network(host, name):
    repository, files, pixels, features = tiny_encoder(name)
    host.files = {f"/{repository}/resolve/main/{file}": content for file, content in files.items()}
    host.fault = "cut"
    assert "cut off" in refusal(load_pretrained, name)[0]
    host.fault = None
    load_pretrained(name)
    host.asked.clear()
    torch.testing.assert_close(load_pretrained(name).network.eval()(pixels), features)
    assert not host.asked


@pytest.mark.parametrize("name", ENCODERS)
def test_an_encoder_can_be_carried_over_as_the_message_says(host, name):
    repository, files, pixels, features = tiny_encoder(name)
    host.fault = "down"
    message, folder = refusal(load_pretrained, name)
    assert f"https://huggingface.co/{repository} " in message and len(host.asked) == 1
    for file, content in files.items():
        (folder / file).write_bytes(content[:-9] if file.endswith("safetensors") else content)
    assert f"{folder} were cut off" in refusal(load_pretrained, name)[0]
    for file, content in files.items():
        (folder / file).write_bytes(content)
    torch.testing.assert_close(load_pretrained(name).network.eval()(pixels), features)
    assert len(host.asked) == 1


def test_a_gated_encoder_asks_for_a_token(host):
    host.fault = 401
    assert re.search(r"MahmoodLab/UNI .*HTTP 401.*HF_TOKEN", refusal(load_pretrained, "uni")[0])


def test_a_model_that_takes_no_images_is_refused_before_its_weights_are_fetched(host):
    host.files = {"/owner/text/resolve/main/config.json": b"{}"}
    assert "has no preprocessor_config.json" in refusal(load_pretrained, "owner/text")[0]
    assert not any(WEIGHTS in path for path in host.asked)


@pytest.mark.parametrize("fault", ["down", "cut"])
def test_hipt_leaves_nothing_broken_and_can_be_carried_over_as_the_message_says(host, fault):
    host.files, host.fault = {"/a.pth": CONTENT, "/b.pth": CONTENT}, fault
    message, folder = refusal(hipt_weights, silent)
    assert re.search(r"https://\S+/a.pth and https://\S+/b.pth", message)
    assert {path.name for path in folder.iterdir()} <= {"a.lock"}
    for name in ("a.pth", "b.pth"):
        (folder / name).write_bytes(CONTENT)
    assert hipt_weights(silent) == ([folder / "a.pth", folder / "b.pth"], True) and host.asked == ["/a.pth"]


def test_what_a_killed_hipt_download_left_is_removed(host, tmp_path):
    host.files = {"/a.pth": CONTENT, "/b.pth": CONTENT}
    with new_file(tmp_path / "a.pth") as partial:
        partial.write_bytes(CONTENT[:10])
        left = shutil.copytree(partial.parents[1], tmp_path / "cache" / "weights" / partial.parents[1].name)
    assert hipt_weights(silent)[1] and not left.exists()
