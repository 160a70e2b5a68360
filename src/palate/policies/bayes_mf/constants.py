"""The constants of `bayes-mf`. They were found by search on MovieLens, which `python -m benchmarks.constants` repeats.

A pair of values is for users and for items.
"""

# The click objective: priors.
ACTIVITY_MEAN, ACTIVITY_PRECISION = 1.0, 6.0  # of a user's coordinate 0
POPULARITY_MEAN, POPULARITY_PRECISION = 0.1, 70.0  # of an item's
PRECISION_PER_LISTED_PAIR = (0.2, 0.1)  # that each of a row's pairs from lists adds to its factors' prior
PRECISION_PER_OUTSIDE_WEIGHT = 0.009  # that a unit of the weight of outside pairs and zeros adds, at REFERENCE_DENSITY

# The click objective: weights of evidence.
OUTSIDE_WEIGHT = 10.0  # of a typical pair with events outside lists
ZERO_WEIGHT = 3.5  # of a pair with none. It goes as the root of the share of pairs with some
REFERENCE_DENSITY = 0.02  # that share, where ZERO_WEIGHT holds
HALF_HISTORY = 50.0  # a user's zeros count half at that many pairs,
HALF_CATALOGUE = 0.15  # or at that share of the items, if it is less
SKIP_DISCOUNT = 4.0  # a skip weighs 1 + this times less where both user and item have a long history
SKIP_INFLUENCE = 1.5  # about what a skip takes from an item: its weight times its error
TRIMMED_AMOUNTS = 0.15  # the share at each end that the typical amount leaves out

# The click objective: exploration.
FACTOR_VARIANCE_SHARE = 0.5  # how much of the variance of an item's factors counts in its bonus
TRAIT_BONUS = 2.0  # traits that predict clicks also raise the chance of a hit, so the bonus counts them again,
FEW_OUTSIDE_PAIRS = 0.5  # until there are that many outside pairs for each item, and history has found the hits
FIRST_SHOWINGS = 10  # that a late item gets, whatever its score
PLACES_A_TRIAL = 25  # at most one place in that many goes to a trial
INFLATION_MEMORY = 2_000  # showings over which predicted and earned rewards are compared

# The rating objective.
PRECISION_STEP = 0.15  # each factor's prior precision exceeds the last's, so that scarce data goes to the first few
PRIOR_ROWS = 200  # how many rows the first guess at a prior counts for
LEADING_FACTORS = 4  # those whose size may loosen the prior of all
MEAN_FIELD_CORRECTION = 1.15  # variational Bayes underrates the size of factors, and would never loosen it
UNRATED_OPTIMISM = 1.8  # times the usual, for an item with no rating yet
REPEAT_OPTIMISM = 0.25  # times the usual, where users come back to the same items
PAIR_OPTIMISM = 2.5  # deviations, for a pair that the user has met
EASING = 0.5  # the width, in deviations, over which that fades at the top of the scale
CHANGE_OF_MIND = 4  # deviations of noise beyond which a repeated rating replaces the earlier ones

# The largest prior variance of a trait's effect on a bias, and on a factor. Lists tell little of the items that they
# seldom show, so an effect that was seen in the others is trusted less than one from history.
CLICK_TRAIT_VARIANCE = ((1e-3, 1e-3), (1e-3, 5e-5))
HISTORY_TRAIT_VARIANCE = 2e-3  # added for items, in a model of history alone
RATING_TRAIT_VARIANCE = ((0.01, 0.01), (0.01, 0.002))

# The least and the most prior chance of a change of taste at each event. A click says so little that below its range a
# change is found too late. Above it, users who have merely used up their favourites lose their history.
CLICK_HAZARD = (5e-4, 3e-3)
RATING_HAZARD = (1e-5, 1e-3)

# Change detection.
LIKELY_CHANGE = 0.5  # the chance of a change at which evidence fades
LEAST_KEPT = 0.1
MOST_RATIO = 50.0  # so that no single event decides
HAZARD_MEMORY, TYPICAL_MEMORY, LEVEL_MEMORY = 1000, 1000, 2000  # events
SLOPE_MEMORY = 50  # events a user: longer than a change takes to notice, which would else pass for a poor model

# Contexts.
CONTEXT_PRIOR_SHOWINGS = 10  # with no difference, that each item's term starts from
CONTEXT_RIDGE = 2.0  # on a trait's vector
CONTEXT_MEMORY = 20_000  # showings over which a vector and a trust fade, since the items' vectors move
CONTEXT_MARGIN = 1.5  # standard errors that a trust is lowered by

# Attributes.
# Standard errors by which agreement must pass chance: in a bias, or in the factors together.
BIAS_MARGIN, FACTOR_MARGIN = 2.0, 1.3
# A row's estimate leaves out how coordinates go together, so a step on it can overshoot by up to their number. Steps
# stay short by overstating its precision, and by refitting the traits several times while the rows are solved once.
DAMPING, ROTATIONS = 4, 4
FIRST_ROTATIONS = 12  # that the description of a row with evidence pays for
FEW_ROWS = 500  # under which the largest prior variances rise, or traits could not move a small catalogue at all
