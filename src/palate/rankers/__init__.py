"""Learning to rank (Guillou 2016, sections 2.7 and 5.3): each ranker orders the rows of a group by their features.

A ranker is registered by its line here.
"""

from palate.rankers.adarank import AdaRank as AdaRank
from palate.rankers.base import Ranker as Ranker
from palate.rankers.blends import Blend as Blend
from palate.rankers.blends import Mean as Mean
from palate.rankers.comparison import compare as compare
from palate.rankers.frank import FRank as FRank
from palate.rankers.learners import Forest as Forest
from palate.rankers.learners import LambdaMART as LambdaMART
from palate.rankers.learners import Linear as Linear
from palate.rankers.rankboost import RankBoost as RankBoost
from palate.rankers.ranknet import RankNet as RankNet
from palate.rankers.ranksvm import RankSVM as RankSVM
from palate.rankers.reranking import candidates as candidates
from palate.rankers.svm_map import SVMMAP as SVMMAP

__all__ = [name for name in dir() if name[0].isupper() or name in ("candidates", "compare")]
