"""`auto`: candidates from the signals and from `bayes-mf`, ranked by what is learned of them online.

`features.py` retrieves a few hundred items and describes each. `blend.py` learns from users' choices which they would
choose, and `want.py` learns from clicks and skips what that makes of the chance of a click.
"""

from palate.policies.auto.policy import Auto as Auto
