"""Start a real server, and drive its pages as a user does. The browser benchmark uses this too."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

import numpy as np
from playwright.sync_api import expect

TIMEOUT = int(os.environ.get("FLOWSURV_BROWSER_SECONDS", "90")) * 1000
expect.set_options(timeout=TIMEOUT)


@dataclass(frozen=True)
class Server:
    address: str
    pid: int
    output: IO[str]


@contextmanager
def serving(line, **options):
    """`line` ends with the option that takes the port."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options["env"] = os.environ | {"STREAMLIT_SERVER_HEADLESS": "true"} | options.get("env", {})
    with subprocess.Popen([*line, str(port)], stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            for _ in range(6000):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                assert process.poll() is None, "the server stopped"
                time.sleep(0.02)
            yield Server(f"http://127.0.0.1:{port}", process.pid, process.stdout)
        finally:
            process.kill()


def dashboard(home, *options, **variables):
    """`flowsurv app`, with its cache and its data folder in `home`. It asks for no token unless told to."""
    folders = {"FLOWSURV_CACHE": str(home / "cache"), "FLOWSURV_DATA": str(home / "data"), "FLOWSURV_TOKEN": "off"}
    return serving(
        [sys.executable, "-m", "flowsurv", "app", *map(str, options), "--port"], cwd=home, env=folders | variables
    )


def choose(page, label, option):
    box = page.get_by_role("combobox", name=label, exact=True)
    box.click()
    box.fill(option)
    page.get_by_role("option", name=option).first.click()


def upload(page, slot, *paths):
    """Returns once the server has them all."""
    box = page.locator(f".st-key-upload-{slot}")
    box.locator("input[type=file][aria-label]").set_input_files(paths)
    expect(box).to_contain_text(paths[0].name if len(paths) <= 3 else f"{len(paths)} files", timeout=300_000)


def switch(page, name):
    page.get_by_test_id("stCheckbox").get_by_text(name, exact=True).click()


def curve(page, label, other_than=None, chart=".fs-curves .shown"):
    """The values of the bold line, once it is the one for these inputs."""
    script = """([chart, label, old]) => document.querySelector(chart)?.data
        ?.find(trace => trace.line.width > 3 && trace.name === label && `${trace.y}` !== `${old}`)?.y"""
    return page.wait_for_function(script, arg=[chart, label, other_than]).json_value()


def download(page, button):
    with page.expect_download() as arriving:
        button.click()
    return arriving.value.path().read_bytes()


def export(page, name):
    """The content of one of the Case page's exports."""
    settle(page)
    page.get_by_role("button", name="Export").click()
    content = download(page, page.get_by_role("button", name=name))
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name=name)).to_be_hidden()
    return content


def settle(page):
    """Wait until the server has finished drawing the page."""
    expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()


def type_into(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.get_by_label(label, exact=True).press("Enter")


def view(page):
    """Left, top, width and height of what the viewer shows, in the slide's pixels."""
    return np.array(page.locator(".fs-viewer[data-view]").get_attribute("data-view").split(","), dtype=float)


def trace(page, left, top, right, bottom, midway=lambda: None):
    """Draw this rectangle of the slide's pixels in the viewer. `midway` is called in the middle of the stroke."""
    page.locator(".fs-viewer[data-loaded] .draw").click()
    box, (x, y, width, _) = page.locator(".marks").bounding_box(), view(page)
    corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
    first, second, *others = ((corners - (x, y)) * box["width"] / width + (box["x"], box["y"])).tolist()
    page.mouse.move(*first)
    page.mouse.down()
    page.mouse.move(*second)
    midway()
    for corner in others:
        page.mouse.move(*corner)
    page.mouse.up()
