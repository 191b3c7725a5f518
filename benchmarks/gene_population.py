"""Raw RNA placed by `medians`, the `tissues` that it is taken for, and what `panels` explain. See docs/rna.md."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from scipy.stats import spearmanr

import flowsurv
from flowsurv.cohorts.cohort import load_cohort
from flowsurv.cohorts.public.references import take_medians
from flowsurv.cohorts.public.tcga_sources import STUDIES
from flowsurv.cohorts.rna import reference_name, scale_rna
from flowsurv.identifiers import barcode
from flowsurv.prediction.gene_input import read_genes

cli = typer.Typer(add_completion=False)


@cli.command()
def medians(data: Path, cohorts: list[Path], checkpoints: Path = Path()) -> None:
    """DATA holds rna-references/ and rna-medians/. COHORTS are folders, each named after its model."""
    print("Model | n | Spearman | Median difference in percentile | Flagged as far")
    for folder in cohorts:
        model, cohort = flowsurv.load(checkpoints / folder.name), load_cohort(folder)
        study, table = STUDIES[folder.name], cohort.genes[model.card.layout.genes]
        with tempfile.TemporaryDirectory() as name:
            work = Path(name)
            (work / "others").mkdir()
            tables = {reference_name(path): path for path in (data / "rna-references").iterdir()}
            raw = pd.read_csv(tables.pop(study.code.upper()), index_col=0)
            for path in tables.values():
                shutil.copyfile(path, work / "others" / path.name)
            table.head(1).to_csv(work / "genes.csv")
            take_medians(study, data / "rna-medians" / "medians.csv.gz", work / "others", work)
            scale = scale_rna(table, cohort.patients, work, None)[1]
        scale = scale.model_copy(update={"lengths": model.card.rna.lengths})
        model = flowsurv.Model(replace(model.checkpoint, card=model.card.model_copy(update={"rna": scale})))
        cases = model.read(genes=raw)
        rows = table.loc[[barcode(case.case_id) for case in cases]].filter(like="_rnaseq")
        ours, theirs = (
            np.array([(p.risk, p.percentile) for p in model.predict(side)]) for side in (cases, model.read(genes=rows))
        )
        far = sum(any(note.kind == "far-profile" for note in case.genes.notes) for case in cases if case.genes)
        rho, apart = spearmanr(ours[:, 0], theirs[:, 0]).statistic, np.median(np.abs(ours - theirs)[:, 1])
        print(f"{folder.name} | {len(cases)} | {rho:.3f} | {apart:.1f} | {far}")


@cli.command()
def tissues(data: Path, models: list[str]) -> None:
    """Each reference's tumours under each model: how many are refused as another cancer, and how many flagged."""
    print("Model | Tumours | n | Refused | Flagged")
    for name in models:
        model = flowsurv.load(name).checkpoint
        for path in sorted((data / "rna-references").iterdir()):
            own = reference_name(path) if reference_name(path) in model.card.rna.references else None
            samples = read_genes(model, path, reference=own or next(iter(model.card.rna.references)))
            kinds = [{note.kind for note in genes.notes} for genes in samples]
            refused = sum("other-cancer" in one for one in kinds)
            flagged = sum(bool(one & {"other-tissue", "normal-tissue"}) for one in kinds)
            print(Path(name).name, reference_name(path), len(samples), refused, flagged, sep=" | ")


@cli.command()
def panels(cohort: Path, checkpoint: str) -> None:
    """Each patient is scored by the model that never saw them, from a part of their genes and from all."""
    model, rng = flowsurv.load(checkpoint), np.random.default_rng(0)
    table = load_cohort(cohort).genes[model.card.layout.genes]
    rna = table.filter(like="_rnaseq")
    parts = {f"{count} RNA genes": rna.iloc[:, rng.permutation(rna.shape[1])[:count]] for count in (5, 20, 50, 184)}
    parts |= {"RNA": rna, "Copy number": table.filter(like="_cnv"), "Mutations": table.filter(like="_mut")}
    whole = np.array([p.risk for p in model.predict(model.read(genes=table))])
    print("Panel | Stated share | Measured share | Slope of the whole risk on the panel's")
    for name, part in parts.items():
        try:
            found = model.predict(model.read(genes=part, unit="z-scores"))
        except flowsurv.FlowSurvError as error:
            print(name, error, sep=" | ")
            continue
        rows = table.index.get_indexer([p.case_id for p in found])
        risk, stated = np.array([p.risk for p in found]), found[0].gene_coverage
        measured = 1 - np.var(whole[rows] - risk) / np.var(whole[rows])
        slope = np.polyfit(risk, whole[rows], 1)[0]
        print(f"{name} | {stated.explained if stated else 1:.2f} | {measured:.2f} | {slope:.2f}")


if __name__ == "__main__":
    cli()
