"""Whether a variant changes the protein, in the words of MAF, VEP, SnpEff, ANNOVAR, Funcotator and COSMIC."""

import re

from flowsurv.files.tables import plain_name

_LEAVES_IT = re.compile(
    r"(?<!non)(?<!non_)(silent|synonymous)|_retained|intron|^igr$|rna(_|$)|utr|flank|stream|intergenic|intragenic"
    r"|non_?coding|nmd_|_mediated_decay|splice_(region|polypyrimidine|donor_(region|5th)|site_region)|regulatory"
    r"|^tf_?b|promoter|^(processed_)?transcript$|sequence_feature|start_gained|pseudogene"
)
_CHANGES_IT = re.compile(
    r"missense|non_?(silent|synonymous)|nonsense|frame_?shift|in_?frame|(stop|start)_?(gain|los)|non_?stop"
    r"|splice_(site|acceptor|donor)|^splic(e|ing)$|translation_start|(start|stop|initiator)_codon|de_novo_start"
    r"|protein_altering|transcript_ablation|exon_(loss|deleted)|codon_(change|insertion|deletion)|truncating|fusion"
)


def changes_protein(effect: str) -> float:
    """1 if any of the terms says so, 0 if all say that it does not, and NaN if that leaves it open."""
    terms = [term for term in map(plain_name, re.split(r"[;,&|+/]", effect)) if term]
    others = [term for term in terms if not _LEAVES_IT.search(term)]
    if any(map(_CHANGES_IT.search, others)):
        return 1.0
    return 0.0 if terms and not others else float("nan")
