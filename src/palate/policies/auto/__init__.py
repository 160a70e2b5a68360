"""`auto`: candidates from the signals and from `bayes-mf`, ranked by a blend that is learned online.

`shortlist.py` chooses a few hundred items, `features.py` describes each, and `blend.py` scores the descriptions.
"""

from palate.policies.auto.policy import Auto as Auto
