"""The constants of `auto`. They were chosen on the imported parts of the logs in the benchmarks.

`python -m benchmarks.constants` searches them again.
"""

# The blend.
LINEAR_RATE = 0.02
HIDDEN_RATE = 0.01
SETTLING = 1000  # steps, after which the rates fall as the root of the steps,
LEAST_RATE = 0.15  # to that share
AVERAGED = 200  # steps over which the weights that serve are averaged
WARM_UP = 30  # steps over which the rates first rise, so that a handful of events leaves the prior nearly as it is
SUM_PENALTY = 0.05  # on the logarithm of a softmax's sum over its visit's size
ITEM_RATE = 0.3  # logits by which an error of 1 moves an item in the sequence model
EVERY_CLICK = 3000  # steps, after which the blend learns from only a sample of the clicks in lists,
CLICKS_A_STEP = 4  # since `want` learns from them all, and at a tenth of the cost
MOST_VIEWED = 3  # items of a basket that a made-up stranger is said to have viewed

# How far a list leans on taste while the blend has learned little.
LEANING = 0.85
FEW_VISITS = 100
FEW_EVENTS = 5

# The chance of a click.
WEIGHT_VARIANCE = 0.1  # of a weight about its prior
BLEND_VARIANCE = 0.02  # of the weight of the blend's logit
INTERCEPT_VARIANCE = 1.0
FLOOR = 0.1  # every item's chance is at least this over the number of items,
HIGHEST_FLOOR = 0.001  # and at most that

# Exploring.
CHOICE_MEMORY = 500  # choices, over which the share that came of lists is measured
LISTS_ALONE = 0.85  # that share, from which lists are as good as the only way to an item
ERROR_MEMORY = 5000  # showings over which errors in the chance are compared,
PRIOR_ERROR = 50.0  # from a start with no gain
LEAST_SAVING, FULL_SAVING = 0.05, 0.15  # of that error, from which the learned weights count there, and count in full
SOME_HISTORY = 0.1  # the share of history from which a late item gets no optimism, but only its trials
TRIAL_DAYS = 30  # after its arrival, for which an item that nobody has chosen gets trials
UNFORESEEN_CLICKS = 1.0  # beyond its chances, lately, above which an item's trials go on
LISTS_ON_TRIAL = 0.1  # the largest share of lists that trials take, for each item that is owed one

# Surprises.
ITEM_SURPRISE_KEPT = 0.98  # with each showing
ITEM_SURPRISE_PRIOR = 2.0  # variance of no surprise
