"""What the models of context share: their settings, and for the tensors, how a context scales each factor."""

from typing import Any

import numpy as np
import polars as pl
import scipy.sparse

from palate.data.names import CONTEXT
from palate.kernels.arrays import Floats, Ints
from palate.kernels.lanes import vectors
from palate.kernels.sparse import row_numbers
from palate.models.base import Model
from palate.models.fm_design import ContextEncoder
from palate.models.training import Parameters, Training
from palate.settings import setting, text


class Contextual(Model):
    """`context` names the columns to use, as in `device+hour`: by default all that it is given, or "none".

    `drift` is the number of stretches of time, within each of which tastes may move along a line.
    """

    context: Any = text(None)
    drift: int = setting(0, 0, 100)

    def context_names(self) -> list[str]:
        return [] if self.context in (None, "none") else [name.strip() for name in str(self.context).split("+")]

    def hears_context(self, events: pl.DataFrame) -> bool:
        return bool(self.drift or (self.context != "none" and any(name.startswith(CONTEXT) for name in events.columns)))


class TensorModel(Contextual):
    """A score is Σ_k p_uk q_ik c_k. For a context with the features x, c = 1 + Σ_l x_l C_l."""

    def observations(self, data: Training) -> tuple[pl.DataFrame, scipy.sparse.csr_array, Parameters]:
        """Rows of `user`, `item`, `value` and `weight`, the features of their contexts, and what to save of those."""
        cells, events = data.by_user, data.events
        rows = pl.DataFrame(
            {"user": row_numbers(cells), "item": cells.columns, "value": cells.values, "weight": cells.weights}
        )
        if events is None:
            return rows, scipy.sparse.csr_array((len(rows), 0), dtype=np.float32), {}
        encoder = ContextEncoder.fit(events, self.context, self.drift)
        rows = rows[events["cell"]].with_columns(events["value"], events["weight"] / events["weight"].mean())
        return rows, encoder.block(events).matrix.astype(np.float32), {"circumstances": encoder.pack()}

    def random_contexts(self, data: Training, features: int, k: int) -> Floats:
        """A start for C. From 0, a taste that the context reverses would average out, and never be found."""
        C = vectors(features, k)
        C[:, :k] = np.random.default_rng([data.seed, 2]).normal(0, 1, (features, k)) * min(
            1, 2 / np.sqrt(features or 1)
        )
        return C

    def assembled(self, P: Floats, Q: Floats, C: Floats, encoder: Parameters) -> Parameters:
        """The parameters to keep. Their `P` is for a request that gives no context."""
        if not encoder:
            return {"P": P, "Q": Q}
        kept = encoder | {"bare": P, "Q": Q, "C": C}
        return kept | {"P": _scaled(kept, np.arange(len(P)), pl.DataFrame({"user": [0]}))}

    def in_context(self, parameters: Parameters, users: Ints, context: pl.DataFrame) -> Floats | None:
        return _scaled(parameters, users, context) if "bare" in parameters else None


def _scaled(parameters: Parameters, users: Ints, context: pl.DataFrame) -> Floats:
    features = ContextEncoder.unpack(parameters["circumstances"]).block(context).matrix
    return parameters["bare"][users] * (1 + features @ parameters["C"]).astype(np.float32)
