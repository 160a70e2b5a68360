"""A result that displays as its table."""

from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True, repr=False)
class Tabular:
    table: pl.DataFrame

    def __repr__(self) -> str:
        with pl.Config(
            tbl_rows=-1, tbl_cols=-1, tbl_width_chars=1000, fmt_str_lengths=80, tbl_hide_column_data_types=True
        ):
            return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()
