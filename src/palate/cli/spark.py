"""The flag of the commands that can run on Spark."""

from typing import Annotated

import typer

SparkMaster = Annotated[
    str | None, typer.Option("--spark", metavar="MASTER", help="Run on Spark, such as `local` or `spark://host:7077`.")
]
