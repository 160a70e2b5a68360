"""Models: each is fitted on a batch of events, and then predicts, recommends and finds similar items.

A model is registered by its line here.
"""

from palate.models.als import ALS as ALS
from palate.models.base import Model as Model
from palate.models.bias import Bias as Bias
from palate.models.bpmf import BPMF as BPMF
from palate.models.bpr import BPR as BPR
from palate.models.cofirank import CoFiRank as CoFiRank
from palate.models.content import Content as Content
from palate.models.demographic import Demographic as Demographic
from palate.models.ease import EASE as EASE
from palate.models.fm import FM as FM
from palate.models.hybrid import Hybrid as Hybrid
from palate.models.ials import IALS as IALS
from palate.models.item_knn import ItemKNN as ItemKNN
from palate.models.nmf import NMF as NMF
from palate.models.pmf import PMF as PMF
from palate.models.popularity import Popularity as Popularity
from palate.models.sgd import SGD as SGD
from palate.models.svd import SVD as SVD
from palate.models.svdpp import SVDpp as SVDpp
from palate.models.user_knn import UserKNN as UserKNN
from palate.models.xclimf import XCLiMF as XCLiMF

load = Model.load

__all__ = [name for name in dir() if name[0].isupper() or name == "load"]
