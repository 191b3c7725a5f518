"""Which gene programmes a cohort gets."""

from flowsurv.cohorts.cohort import load_cohort
from flowsurv.cohorts.public.hallmarks import find_programmes


def test_human_rna_gets_the_hallmark_sets_that_it_covers(tcga):
    cohort = load_cohort(tcga("tcga-luad"))
    features = list(cohort.genes.columns)
    programmes, credits = find_programmes(features, cohort.groups, [])
    assert len(programmes) == 32 and "MSigDB" in credits[0]
    assert {"E2F targets", "Interferon gamma response", "KRAS signaling down"} < set(programmes)
    assert "CDK1_rnaseq" in [features[column] for column in programmes["G2M checkpoint"]]
    assert all(features[column].endswith("_rnaseq") for own in programmes.values() for column in own)


def test_other_genes_get_the_cohorts_own_sets_of_rna():
    features = [f"MADEUP{number}_{'rnaseq' if number < 12 else 'mut'}" for number in range(20)]
    groups = {"Mixed": list(range(6, 20)), "Few": [0, 1], "Other genes": list(range(6))}
    assert find_programmes(features, groups, []) == ({"Mixed": list(range(6, 12))}, [])
