"""Models: each is fitted on a batch of events, and then predicts, recommends and finds similar items.

A model is registered by its line here.
"""

from palate.models.algorithms.als import ALS as ALS
from palate.models.algorithms.bias import Bias as Bias
from palate.models.algorithms.bpmf import BPMF as BPMF
from palate.models.algorithms.bpr import BPR as BPR
from palate.models.algorithms.cofirank import CoFiRank as CoFiRank
from palate.models.algorithms.content import Content as Content
from palate.models.algorithms.demographic import Demographic as Demographic
from palate.models.algorithms.ease import EASE as EASE
from palate.models.algorithms.fm import FM as FM
from palate.models.algorithms.hybrid import Hybrid as Hybrid
from palate.models.algorithms.ials import IALS as IALS
from palate.models.algorithms.item_knn import ItemKNN as ItemKNN
from palate.models.algorithms.learned_knn import LearnedKNN as LearnedKNN
from palate.models.algorithms.nmf import NMF as NMF
from palate.models.algorithms.pmf import PMF as PMF
from palate.models.algorithms.popularity import Popularity as Popularity
from palate.models.algorithms.rank_als import RankALS as RankALS
from palate.models.algorithms.sequence import Sequence as Sequence
from palate.models.algorithms.sgd import SGD as SGD
from palate.models.algorithms.svd import SVD as SVD
from palate.models.algorithms.svdpp import SVDpp as SVDpp
from palate.models.algorithms.tensor import Tensor as Tensor
from palate.models.algorithms.tfmap import TFMAP as TFMAP
from palate.models.algorithms.user_knn import UserKNN as UserKNN
from palate.models.algorithms.xclimf import XCLiMF as XCLiMF
from palate.models.base import Model as Model

load = Model.load

__all__ = [name for name in dir() if name[0].isupper() or name == "load"]
