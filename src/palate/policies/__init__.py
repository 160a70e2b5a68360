"""Policies: each recommends and learns one step at a time, in the simulator and in the engine alike.

A policy is registered by its line here.
"""

from palate.policies.auto import Auto as Auto
from palate.policies.bayes_mf import BayesMF as BayesMF
from palate.policies.bayes_ucb import BayesUCB as BayesUCB
from palate.policies.best_sellers import BestSellers as BestSellers
from palate.policies.buy_again import BuyAgain as BuyAgain
from palate.policies.cascade_ts import CascadeTS as CascadeTS
from palate.policies.co_rating import CoRating as CoRating
from palate.policies.dual_mf import DualMF as DualMF
from palate.policies.epsilon_greedy import EpsilonGreedy as EpsilonGreedy
from palate.policies.follows import Follows as Follows
from palate.policies.greedy import Greedy as Greedy
from palate.policies.icf import ICF as ICF
from palate.policies.linucb import LinUCB as LinUCB
from palate.policies.oracle import Oracle as Oracle
from palate.policies.popular import Popular as Popular
from palate.policies.pts import PTS as PTS
from palate.policies.random import Random as Random
from palate.policies.refit import Refit as Refit
from palate.policies.repeat_best import RepeatBest as RepeatBest
from palate.policies.seals import SeALS as SeALS
from palate.policies.svd_plus_minus import SVDPlusMinus as SVDPlusMinus
from palate.policies.thompson import Thompson as Thompson
from palate.policies.top_clicked import TopClicked as TopClicked
from palate.policies.trending import Trending as Trending
from palate.policies.ucb1 import UCB1 as UCB1

__all__ = [name for name in dir() if name[0].isupper()]
