"""Feature names: `SYMBOL_kind`, where a bare symbol means RNA."""

KINDS = ("rnaseq", "cnv", "mut")


def split_feature(name: str) -> tuple[str, str]:
    """(symbol, kind), in their standard letter case."""
    symbol, _, kind = name.strip().rpartition("_")
    return (symbol.upper(), kind.lower()) if symbol and kind.lower() in KINDS else (name.strip().upper(), "rnaseq")


def feature_name(name: str) -> str:
    return "_".join(split_feature(name))
