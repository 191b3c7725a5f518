"""What was chosen for a cohort's RNA under one model, as another model takes it."""

import flowsurv
from flowsurv.dashboard import rna_choices
from flowsurv.dashboard.workspace import Workspace


def test_a_choice_reaches_only_the_models_that_offer_it(monkeypatch):
    space = Workspace("owner")
    monkeypatch.setattr(rna_choices, "workspace", lambda: space)
    glioma, lung = (flowsurv.load(name).card for name in ("tcga-gbmlgg", "tcga-luad"))
    space.choices |= {"reading.ours.reference": "GBM", "reading.ours.cancer_type": "GBM"}
    assert rna_choices.chosen_scale(glioma, "reading.ours") == {"reference": "GBM", "cancer_type": "GBM"}
    assert rna_choices.chosen_scale(lung, "reading.ours") == {}
    space.choices["reading.ours.reference"] = "batch"
    assert rna_choices.chosen_scale(lung, "reading.ours") == {"reference": "batch"}
