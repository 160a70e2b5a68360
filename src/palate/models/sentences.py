"""Sentence embeddings, from a transformer in ONNX form: the mean of its tokens' last states."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from palate.errors import SettingError, brief
from palate.extras import require
from palate.kernels.arrays import Floats

DEFAULT = "all-MiniLM-L6-v2"
_HOMES = dict.fromkeys([DEFAULT, f"sentence-transformers/{DEFAULT}"], f"Xenova/{DEFAULT}")  # its ONNX export
_FILES = "tokenizer.json", "onnx/model.onnx"
_WHO = "content:vectors=embeddings"
MAX_TOKENS = 256
_BATCH = 32


@functools.lru_cache(maxsize=2)
def _load(name: str) -> tuple[Any, Any]:
    runtime, tokenizers, hub = (require(module, _WHO) for module in ("onnxruntime", "tokenizers", "huggingface_hub"))
    try:
        if (folder := Path(name).expanduser()).is_dir():
            words, network = folder / _FILES[0], next(filter(Path.is_file, [folder / "model.onnx"]), folder / _FILES[1])
        else:
            words, network = (hub.hf_hub_download(_HOMES.get(name, name), file) for file in _FILES)
        draft = tokenizers.Tokenizer.from_file(words)
        draft.truncation, draft.padding = tokenizers.Truncation(MAX_TOKENS), tokenizers.Padding()
        tokenizer = draft.compile()
        session = runtime.InferenceSession(str(network), providers=["CPUExecutionProvider"])
    except Exception as error:  # the three libraries have no narrower one in common
        raise SettingError(
            f"Cannot load the encoder {brief(name)}: {str(error).strip().splitlines()[0]}\n"
            "Give a folder, or a name on Hugging Face, that has tokenizer.json and onnx/model.onnx."
        ) from error
    return tokenizer, session


def embed(texts: list[str], name: str) -> Floats:
    """A vector for each text, and zeros for an empty one."""
    (tokenizer, session), parts = _load(name), []
    order = np.argsort([len(text) for text in texts], kind="stable")  # so that a batch needs little padding
    for first in range(0, len(texts), _BATCH):
        batch = tokenizer.encode_batch([texts[at] for at in order[first : first + _BATCH]])
        ids, mask = (np.array([getattr(each, part) for each in batch], np.int64) for part in ("ids", "attention_mask"))
        given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        states = session.run(None, {wanted.name: given[wanted.name] for wanted in session.get_inputs()})[0]
        parts.append((states * mask[..., None]).sum(axis=1) / mask.sum(axis=1, keepdims=True))
    return (np.concatenate(parts)[np.argsort(order)] * [[bool(text)] for text in texts]).astype(np.float32)
