"""`sasrec.py TRAIN RECENT TEST SECONDS`: print CPU seconds and NDCG@10 after every other epoch of RecTools' SASRec.

Its size is that of Klenitskiy and Vasilev 2023 for ML-1M, with the full softmax. Its batches are a quarter of theirs
and its rate is three times theirs, so that it gets further in a short run.
"""

import logging
import sys
import time
import warnings

import numpy as np
import pandas as pd
import pytorch_lightning
import torch
from rectools.dataset import Dataset
from rectools.models import SASRecModel


def dataset_of(events: pd.DataFrame) -> Dataset:
    times = pd.to_datetime(np.arange(len(events)), unit="s")
    return Dataset.construct(
        pd.DataFrame({"user_id": events.user, "item_id": events.item, "weight": 1, "datetime": times})
    )


def main(*files: str, seconds: float) -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    pytorch_lightning.seed_everything(0)
    train, recent, test = map(pd.read_csv, files)
    trained, told = dataset_of(train), dataset_of(pd.concat([train, recent], ignore_index=True))
    model = SASRecModel(
        n_blocks=2, n_heads=1, n_factors=64, dropout_rate=0.1, session_max_len=200, lr=0.003, batch_size=32
    )
    spent = 0.0
    while spent < seconds:
        began = time.process_time()
        model.fit_partial(trained, 2, 2)
        spent += time.process_time() - began
        hits = model.recommend(test.user, told, 10, True).merge(
            test, left_on=["user_id", "item_id"], right_on=["user", "item"]
        )
        print(spent, (1 / np.log2(hits["rank"] + 1)).sum() / len(test), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:4], seconds=float(sys.argv[4]))
