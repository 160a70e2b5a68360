"""`tifu.py TRAIN TEST`: print CPU seconds and Recall@10 of Cornac's TIFU-KNN, with its defaults."""

import sys
import time

import numpy as np
import pandas as pd
from cornac.data import BasketDataset
from cornac.models import TIFUKNN


def main(*files: str) -> None:
    train, test = map(pd.read_csv, files)
    # Cornac leaves each user's last basket out of their vector, so each is given a further one.
    filler = train.drop_duplicates("user").assign(time="last")
    rows = pd.concat([train, filler]).sort_values("user", kind="stable")
    data = BasketDataset.build(
        [(user, f"{user}/{at}", item) for user, item, at in rows[["user", "item", "time"]].values]
    )
    began, recalls = time.process_time(), []
    model, ids = TIFUKNN().fit(data), np.array(list(data.iid_map))
    for user, wanted in test.groupby("user").item:
        baskets = [[data.iid_map[item] for item in own] for _, own in train[train.user == user].groupby("time").item]
        best = np.argsort(-model.score(data.uid_map[user], baskets))[:10]
        recalls.append(np.isin(ids[best], wanted).sum() / wanted.nunique())
    print(time.process_time() - began, np.mean(recalls))


if __name__ == "__main__":
    main(*sys.argv[1:])
