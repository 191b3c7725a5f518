"""The dashboard's speed and memory in a real browser, beside empty Streamlit apps on the same machine.

It needs Chromium, the resnet50 weights and 6 GB of free disk.
"""

import os
import shutil
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
from PIL import Image
from playwright.sync_api import Browser, Page, sync_playwright

from flowsurv.cohorts.public.histology import write_pyramid
from flowsurv.runtime.paths import EXAMPLE
from flowsurv.slides.slide import Slide
from tests.browser.driving import dashboard, serving, upload

EMPTY_APP = 'import streamlit as st\nst.write("Genes are", "on" if st.toggle("Genes", True) else "off")\n'
CLICKS, STARTS, GIGABYTES = 30, 5, 3

# From the click until the frame after the page shows its answer, on the browser's clock.
_CLICK = """async ([label, answer]) => {
    const read = new Function(`return ${answer}`);
    const [before, start] = [read(), performance.now()];
    document.querySelector(`input[aria-label="${label}"]`).click();
    const frame = () => new Promise(requestAnimationFrame);
    while (!read() || read() === before) {
        if (performance.now() - start > 60000) throw new Error("The page did not answer.");
        await frame();
    }
    await frame();
    return performance.now() - start;
}"""
_EMPTY_ANSWER = "document.querySelector('[data-testid=stMarkdown]')?.textContent"
_BOLD_CURVE = """[...document.querySelectorAll('.fs-curves .shown .cartesianlayer .js-line')]
    .find(line => parseFloat(line.style.strokeWidth) > 3)?.style.stroke"""
_EXAMPLE_SHOWN = f"""() => ({_BOLD_CURVE}) && document.querySelector('.fs-viewer[data-loaded]')
    && [...document.querySelectorAll('.fs-viewer .top img')].filter(image => image.naturalWidth).length === 5"""


def empty_app(folder: Path, first_line: str = "") -> list[str]:
    (folder / "empty.py").write_text(f"{first_line}\n{EMPTY_APP}", encoding="utf-8")
    settings = ["--server.address", "127.0.0.1", "--browser.gatherUsageStats", "false", "--server.port"]
    return [sys.executable, "-m", "streamlit", "run", str(folder / "empty.py"), *settings]


def visit(browser: Browser, address: str, ready: str) -> Page:
    """As a new user, with nothing cached."""
    page = browser.new_context(viewport={"width": 1440, "height": 900}).new_page()
    page.set_default_timeout(120_000)
    page.goto(address)
    page.wait_for_function(ready, polling=20)
    return page


def clicks(page: Page, answer: str, count: int = CLICKS) -> list[float]:
    times = []
    for _ in range(count):
        page.wait_for_timeout(500)
        times.append(page.evaluate(_CLICK, ["Genes", answer]))
    return times


def spread(times: list[float]) -> str:
    return f"median {statistics.median(times):.0f} ms ({min(times):.0f} to {max(times):.0f})"


def compare(name: str, ours: list[float], empty: list[float]) -> None:
    ratio = statistics.median(ours) / statistics.median(empty)
    print(f"{name}: {spread(ours)}; empty app {spread(empty)}; ratio {ratio:.2f}")


def switch(browser: Browser, folder: Path) -> None:
    with serving(empty_app(folder)) as server:
        page = visit(browser, server.address, _EMPTY_ANSWER)
        empty = clicks(page, _EMPTY_ANSWER)
        page.context.close()
    with dashboard(folder) as server:
        compare("Switch", clicks(visit(browser, server.address, _EXAMPLE_SHOWN), _BOLD_CURVE), empty)


def start(browser: Browser, folder: Path) -> None:
    """From launching the server. The two apps take turns, so that both meet the same load."""

    def timed(launch: Callable, ready: str) -> float:
        began = time.perf_counter()
        with launch() as server:
            page = visit(browser, server.address, ready)
            taken = time.perf_counter() - began
            page.context.close()
        return 1000 * taken

    apps = (
        (lambda: dashboard(folder), _EXAMPLE_SHOWN),
        (lambda: serving(empty_app(folder, "import torch")), _EMPTY_ANSWER),
    )
    ours, empty = zip(*([timed(*app) for app in apps] for _ in range(STARTS)), strict=True)
    compare("Start", list(ours), list(empty))


def encoding(browser: Browser, folder: Path) -> None:
    """The example slide, repeated 4 × 4."""
    with Slide(EXAMPLE / "simulated.tiff") as slide:
        write_pyramid(Image.fromarray(np.tile(np.asarray(slide.overview(1)), (4, 4, 1))), folder / "large.tiff")
    with dashboard(folder) as server:
        page = visit(browser, server.address, _EXAMPLE_SHOWN)
        upload(page, "genes", EXAMPLE / "simulated.csv")
        upload(page, "slide", folder / "large.tiff")
        began = time.perf_counter()
        page.locator(".fs-viewer .top img").first.wait_for()
        first = time.perf_counter() - began
        times = clicks(page, _BOLD_CURVE, 20)
        assert page.get_by_text("Provisional.").is_visible(), "the encoding ended before the clicks did"
        print(f"While encoding: first provisional result after {first:.1f} s; switch {spread(times)}")


def upload_memory(browser: Browser, folder: Path) -> None:
    with (folder / "large.svs").open("wb") as file:
        file.truncate(GIGABYTES * 10**9)
    with dashboard(folder) as server:
        page = visit(browser, server.address, _EXAMPLE_SHOWN)
        page.wait_for_timeout(3000)
        process, finished = psutil.Process(server.pid), threading.Event()
        sizes = [process.memory_info().rss]

        def watch() -> None:
            while not finished.wait(0.02):
                sizes.append(process.memory_info().rss)

        threading.Thread(target=watch, daemon=True).start()
        began = time.perf_counter()
        upload(page, "slide", folder / "large.svs")
        taken = time.perf_counter() - began
        finished.set()
        stored = sum(path.stat().st_size for path in (folder / "cache").rglob("large.svs"))
        print(f"Upload: {stored / 1e9:g} GB in {taken:.0f} s; server memory +{(max(sizes) - sizes[0]) / 1e6:.0f} MB")


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        path = os.environ.get("CHROMIUM") or shutil.which("chromium")
        yield playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])


def pages(folder: Path, small: bool) -> None:
    for part in (switch,) if small else (switch, start, encoding, upload_memory):
        (folder / part.__name__).mkdir()
        with chromium() as browser:
            part(browser, folder / part.__name__)
