"""Optional dependencies, imported on use."""

import importlib
from typing import Any

from palate.errors import SettingError

_PACKAGES = {
    "sklearn": ("scikit-learn", "features"),
    "lightgbm": ("lightgbm scikit-learn", "rank"),
    "onnxruntime": ("onnxruntime tokenizers huggingface-hub", "embeddings"),
    "optuna": ("optuna", "tune"),
    "psycopg": ('"psycopg[binary]"', "postgres"),
    "pyspark": ("pyspark pandas pyarrow", "spark"),
}
_PACKAGES["tokenizers"] = _PACKAGES["huggingface_hub"] = _PACKAGES["onnxruntime"]
_PACKAGES["pandas"] = _PACKAGES["pyarrow"] = _PACKAGES["pyspark"]


def require(module: str, who: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        packages, extra = _PACKAGES[module.partition(".")[0]]
        raise SettingError(
            f"{who} needs Palate's extra `{extra}` ({error}). Install it with: pip install {packages}"
        ) from error
