"""Every feature through each interface, on a usual study and with ten times its patients, genes or tiles.

Each is timed once, on simulated inputs. Python's times leave out imports; a command's cover its whole process.
"""

import shutil
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pandas as pd
from playwright.sync_api import Browser, Locator

import flowsurv
from benchmarks.dashboard import chromium, visit
from benchmarks.inputs import write_files, write_large_bag
from benchmarks.timing import once, run, words
from flowsurv.comparison.run import compare
from flowsurv.evaluate import evaluate
from flowsurv.reporting.case_report import report
from flowsurv.reporting.case_results import CaseResults
from flowsurv.reporting.exports import write_results
from flowsurv.runtime.paths import EXAMPLE
from tests.browser.driving import choose, dashboard, download, upload

STUDIES = {
    "warm-up": (80, 100, 10),
    "500 patients, 2,000 genes, 100 tiles": (500, 2000, 100),
    "10× patients": (5000, 2000, 100),
    "10× genes": (500, 20_000, 100),
    "10× tiles": (500, 2000, 1000),
}
BAGS = {"warm-up": 300, "1,500 tiles": 1500, "15,000 tiles": 15_000, "150,000 tiles": 150_000}
Steps = Iterator[tuple[str, Callable[[], object]]]
_command = partial(run, sys.executable, "-m", "flowsurv")


def _study(folder: Path, browser: Browser) -> Steps:
    clinical, genes, bags = (folder / name for name in ("clinical.csv", "tpm.csv", "bags"))
    cohort, trained = folder / "cohorts" / "study", folder / "data" / "models" / "study"
    yield "Python: make the cohort", lambda: flowsurv.make_cohort(clinical, cohort, genes=genes, bags=bags)
    yield "Python: train", lambda: flowsurv.train(cohort, trained)
    yield "Python: evaluate", lambda: evaluate(trained, cohort)
    model = flowsurv.load(trained)
    yield "Python: predict for the whole gene matrix", lambda: model.predict(model.read(genes=genes))
    yield "Python: compare the fills", lambda: compare(cohort, folder / "comparison", only=["fills"])
    making = ["--clinical", clinical, "--genes", genes, "--bags", bags, "--out", folder / "again"]
    yield "Command: `data make`", lambda: _command("data", "make", *making)
    yield "Command: `train --workers 2`", lambda: _command("train", cohort, "--out", folder / "model", "--workers", 2)
    yield "Command: `evaluate`", lambda: _command("evaluate", trained, cohort)
    yield "Command: `predict` for the matrix", lambda: _command("predict", trained, "--genes", genes, "--json")
    with dashboard(folder, "--cohorts", cohort) as server:
        page = visit(browser, f"{server.address}/cohort", "document.querySelector('.fs-ratios')")
        opening = partial(page.goto, f"{server.address}/cohort?model=study")
        yield "Dashboard: Cohort page", partial(_shown, opening, page.locator(".fs-ratios"))
        for name, last in {"Subgroups": "In brackets", "Calibration": "Each point is", "Patients": "months"}.items():
            text = page.get_by_role("tabpanel", name=name).get_by_text(last).first
            yield f"Dashboard: its {name} tab", partial(_shown, page.get_by_role("tab", name=name).click, text)
        scoring = partial(choose, page, "Patients", "study")
        yield "Dashboard: score the cohort", partial(_shown, scoring, page.get_by_text("in the training cohort"))
        page.goto(f"{server.address}/missing")
        tab = page.get_by_role("tab", name="Patient by patient")
        yield "Dashboard: missing inputs, by patient", partial(_shown, tab.click, page.get_by_text("Median shift"))
        page.goto(f"{server.address}/train")
        checking = partial(choose, page, "Cohort", "study")
        yield "Dashboard: check the cohort", partial(_shown, checking, page.get_by_text("With a slide"))
        page.context.close()


def _case(folder: Path, browser: Browser) -> Steps:
    bag, genes, model = folder / "case.h5", EXAMPLE / "simulated.csv", flowsurv.load("simulated")
    yield "Python: read the bag and predict", lambda: model.predict(model.read(bag, genes))
    (case,) = model.read(bag, genes)
    yield "Python: explain", lambda: model.explain(case)
    results = model.predict([case]), case.slide, model.explain(case)
    yield "Python: write all exports", lambda: write_results(folder / "exports", *results)
    yield "Python: report", lambda: report(CaseResults(model.checkpoint, case), case.inputs)
    predict = partial(_command, "predict", "simulated", "--slide", bag, "--genes", genes)
    yield "Command: `predict`", predict
    yield "Command: `predict --out`", partial(predict, "--out", folder / "out")
    with dashboard(folder) as server:
        page = visit(browser, server.address, "document.querySelector('.fs-viewer[data-loaded]')")
        ranked = page.locator("[data-part=ranked] table")
        yield "Dashboard: upload to top tiles", partial(_shown, partial(upload, page, "slide", bag), ranked)
        page.get_by_role("button", name="Export").click()
        yield "Dashboard: report", partial(download, page, page.get_by_role("button", name="Report"))
        page.context.close()


def _shown(act: Callable[[], object], result: Locator) -> None:
    act()
    result.wait_for(timeout=600_000)


def _table(folder: Path, sizes: dict[str, Callable[[Path], object]], steps: Callable[[Path, Browser], Steps]) -> None:
    """The first size is a warm-up, and is not shown."""
    columns = {}
    with chromium() as browser:
        for name in sizes:
            sizes[name](folder / "work")
            columns[name] = {step: words(once(work)) for step, work in steps(folder / "work", browser)}
            shutil.rmtree(folder / "work")
    table = pd.DataFrame(columns).iloc[:, 1:]
    print("\n| Work |", " | ".join(table), "|\n|---" + "|---" * table.shape[1] + "|")
    for step, row in table.iterrows():
        print(f"| {step} |", " | ".join(row), "|", flush=True)


def studies(folder: Path) -> None:
    _table(folder, {name: partial(write_files, *size) for name, size in STUDIES.items()}, _study)


def cases(folder: Path) -> None:
    def write(tiles: int, work: Path) -> None:
        write_large_bag(work / "case.h5", tiles)

    _table(folder, {name: partial(write, tiles) for name, tiles in BAGS.items()}, _case)
