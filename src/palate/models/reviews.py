"""The texts of events as traits of their items."""

import numpy as np
import scipy.sparse

from palate.data.names import CONTEXT
from palate.data.text import words
from palate.errors import DataError
from palate.extras import require
from palate.models.encoding import Encoded
from palate.models.training import Training

_MOST_WORDS = 50_000  # the most common ones are kept
_QUOTED = 5  # reviews that join an item's text, for an encoder of sentences


def with_reviews(features: Encoded, data: Training, name: str) -> Encoded:
    """The items' features, and a trait for each word: ln(1 + Σ stars / 5) over the item's reviews that have it."""
    assert data.events is not None
    if CONTEXT + name not in data.events:
        raise DataError(f"The events lack the column {name}. Read them with context= (--context-column).")
    events = data.events.drop_nulls(CONTEXT + name).sort("value", descending=True, maintain_order=True)
    texts, items = events[CONTEXT + name].to_list(), data.by_user.columns[events["cell"].to_numpy()]
    if not any(map(words, texts)):
        return features
    counter = require("sklearn.feature_extraction.text", "Reviews").CountVectorizer(
        analyzer=words, binary=True, max_features=_MOST_WORDS
    )
    weights = data.units.to_stars(events["value"].to_numpy()) / 5 if data.units else np.ones(len(items), np.float32)
    by_item = scipy.sparse.csr_array((weights, (items, np.arange(len(items)))), shape=(data.items, len(items)))
    counts = scipy.sparse.csr_array(by_item @ counter.fit_transform(texts)).log1p()
    quoted = (np.sort(own)[:_QUOTED] for own in np.split(by_item.indices, by_item.indptr[1:-1]))
    described = zip(features.texts or [""] * data.items, quoted, strict=True)
    return Encoded(
        scipy.sparse.hstack([features.matrix, counts], "csr", np.float32),
        features.traits + [(name, word) for word in counter.get_feature_names_out()],
        [" ".join([text, *(texts[at] for at in best)]).strip() for text, best in described],
    )
