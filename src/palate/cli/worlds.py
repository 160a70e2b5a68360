"""The flags of every command that runs simulations."""

from palate.cli.flags import Flags, with_flags

_PROTOCOL: Flags = {
    "protocol": (str, "--protocol", "replay (the default), no-replay, lists or open."),
    "steps": (int, "--steps", "By default one a rating; half that in no-replay."),
    "rounds": (int, "--rounds", "Lists for each user: by default 50, or 30 in open."),
    "click_model": (str, "--click-model", "err (the default), navigational, informational or almost-random."),
    "history": (float, "--history", "The share of each user's high ratings that is imported first."),
    "freeze": (bool, "--freeze", "Learn nothing after that import."),
    "noise": (float, "--noise", "The deviation of Gaussian noise on each rating shown to a policy."),
    "runs": (int, "--runs", "Of each policy: by default 5, or 2 in a search. Two or more give intervals."),
}
_WORLD: Flags = {
    "power_law": (float, "--power-law", "Its exponent, such as 1: the most active users arrive the most."),
    "repeats": (int, "--repeats", "How often a user may meet one item."),
    "matrix": (str, "--matrix", "dense, completed or synthetic, such as `dense:users=500,items=200`."),
    "stock": (int, "--stock", "Units of each item. A click sells one."),
    "ration": (bool, "--ration", "Put a price on scarce items, to keep them for the users who need them."),
    "churn": (bool, "--churn", "Users and items come and go, at the file's times if it has them."),
    "lifetime": (float, "--lifetime", "Or each stays for this share of the run."),
    "drift": (float, "--drift", "The share of users whose tastes change midway."),
    "drift_over": (float, "--drift-over", "The share of the run that the change takes; 0 by default."),
    "boredom": (float, "--boredom", "Stars that a kind of item loses as a user keeps clicking it."),
    "interest": (float, "--interest", "Stars that a kind gains as a user keeps meeting it."),
    "delay": (float, "--delay", "The mean number of visits by which feedback is late."),
    "fakes": (float, "--fakes", "Fake profiles, as a share of the users."),
    "fake_ratings": (int, "--fake-ratings", "That one sends at each visit: 1 by default, and 0 for a control."),
    "attack": (str, "--attack", "push a poor item (the default), or nuke a good one."),
}

takes_protocol = with_flags("rules", "The simulation", _PROTOCOL)
takes_world = with_flags("world", "The world", _WORLD)
