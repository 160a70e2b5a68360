"""`bayes-mf`: Bayesian matrix factorization that learns from each event, and explores where it is unsure.

Each objective has a `*_model.py`, with its state, evidence and priors, and a file with its `learn` and `score`.
`solver.py` lies between the two, and serves both objectives.
"""

from palate.policies.bayes_mf.policy import BayesMF as BayesMF
