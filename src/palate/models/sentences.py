"""Sentence embeddings, from a transformer in ONNX form: its tokens' last states, pooled as it was trained."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from palate.data.table import warn
from palate.errors import SettingError, brief
from palate.extras import require
from palate.kernels.arrays import Array, Floats

DEFAULT = "all-MiniLM-L6-v2"
_HOMES = dict.fromkeys([DEFAULT, f"sentence-transformers/{DEFAULT}"], f"Xenova/{DEFAULT}")  # its ONNX export
_FILES = "tokenizer.json", "onnx/model.onnx"
_POOLING = "1_Pooling/config.json"
_WHO = "A sentence encoder"
MAX_TOKENS = 256
_BATCH = 32

Pooling = Callable[[Floats, Array], Floats]
_POOLINGS: dict[str, Pooling] = {
    "mean": lambda states, mask: states.mean(axis=1, where=mask),
    "cls": lambda states, mask: states[:, 0],
    "max": lambda states, mask: states.max(axis=1, where=mask, initial=-np.inf),
    "lasttoken": lambda states, mask: states[np.arange(len(states)), mask.sum(axis=(1, 2)) - 1],
}


def _locate(name: str, file: str) -> Path | None:
    """None if the encoder has no such file."""
    if (folder := Path(name).expanduser()).is_dir():
        return next(filter(Path.is_file, [folder / Path(file).name] * file.endswith(".onnx") + [folder / file]), None)
    hub = require("huggingface_hub", _WHO)
    try:
        return Path(hub.hf_hub_download(_HOMES.get(name, name), file))
    except hub.errors.EntryNotFoundError:
        if file in _FILES:
            raise
        return None


def _tokenizer(tokenizers: Any, path: str) -> Any:
    """transformers holds tokenizers below 1.0, which changed these calls."""
    tokenizer = tokenizers.Tokenizer.from_file(path)
    if hasattr(tokenizer, "enable_truncation"):
        tokenizer.enable_truncation(MAX_TOKENS)
        tokenizer.enable_padding()
        return tokenizer
    tokenizer.truncation, tokenizer.padding = tokenizers.Truncation(MAX_TOKENS), tokenizers.Padding()
    return tokenizer.compile()


def _pooling(config: Path | None) -> Pooling:
    """As sentence-transformers saves it: by name, or in older files as flags."""
    saved = json.loads(config.read_bytes()) if config else {"pooling_mode": "mean"}
    flagged = [
        key.removeprefix("pooling_mode_").partition("_")[0] for key, on in saved.items() if on is True and "mode" in key
    ]
    mode = saved.get("pooling_mode") or "+".join(flagged)
    if not isinstance(mode, str) or mode not in _POOLINGS:
        warn(f"The encoder pools its tokens by {mode}, which Palate lacks. It takes their mean, which may do worse.")
        mode = "mean"
    return _POOLINGS[mode]


@functools.lru_cache(maxsize=2)
def _load(name: str) -> tuple[Any, Any, Pooling]:
    runtime, tokenizers, _ = (require(module, _WHO) for module in ("onnxruntime", "tokenizers", "huggingface_hub"))
    try:
        words, network = (str(_locate(name, file) or Path(name, file)) for file in _FILES)
        tokenizer, pooling = (
            _tokenizer(tokenizers, words),
            _pooling(None if name in _HOMES else _locate(name, _POOLING)),
        )
        return tokenizer, runtime.InferenceSession(network, providers=["CPUExecutionProvider"]), pooling
    except Exception as error:  # the three libraries have no narrower one in common
        raise SettingError(
            f"Cannot load the encoder {brief(name)}: {str(error).strip().splitlines()[0]}\n"
            "Give a folder, or a name on Hugging Face, that has tokenizer.json and onnx/model.onnx."
        ) from error


def embed(texts: list[str], name: str) -> Floats:
    """A vector for each text, and zeros for an empty one."""
    (tokenizer, session, pool), parts = _load(name), []
    order = np.argsort([len(text) for text in texts], kind="stable")  # so that a batch needs little padding
    for first in range(0, len(texts), _BATCH):
        batch = tokenizer.encode_batch([texts[at] for at in order[first : first + _BATCH]])
        ids, mask = (np.array([getattr(each, part) for each in batch], np.int64) for part in ("ids", "attention_mask"))
        given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        states = session.run(None, {wanted.name: given[wanted.name] for wanted in session.get_inputs()})[0]
        parts.append(pool(states, mask[..., None] > 0))
    return (np.concatenate(parts)[np.argsort(order)] * [[bool(text)] for text in texts]).astype(np.float32)
