"""A Parquet table, read whole once its size in memory is known to be within the limits."""

from pathlib import Path

import pandas as pd

from flowsurv.errors import FlowSurvError
from flowsurv.files.size_limits import check_expansion
from flowsurv.files.text_files import ALWAYS_ALLOWED, MAX_BYTES, check_shape, reading

_BYTES_AT_ONCE = 100_000_000


def read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    with reading(path):
        with parquet.ParquetFile(path) as file:
            stated = file.metadata
            check_shape(path, stated.num_rows, stated.num_columns)
            groups, columns = [stated.row_group(i) for i in range(stated.num_row_groups)], list(file.schema)
            if any(column.max_repetition_level for column in columns):
                raise FlowSurvError(f"{path.name} has lists in its cells. Give a table with one value a cell.")
            size = stated.num_rows * sum(max(8, column.length) for column in columns)
            check_expansion(path, max(size, sum(group.total_byte_size for group in groups)), MAX_BYTES, ALWAYS_ALLOWED)
            # A text that repeats is stored once, so only reading tells the size. None is longer than its column.
            for index, column in enumerate(columns):
                if column.physical_type == "BYTE_ARRAY":
                    longest = max((group.column(index).total_uncompressed_size for group in groups), default=0)
                    for batch in file.iter_batches(_BYTES_AT_ONCE // (longest + 1) + 1, columns=[column.path]):
                        size += batch.nbytes
                        check_expansion(path, size, MAX_BYTES, ALWAYS_ALLOWED)
        return pd.read_parquet(path)
