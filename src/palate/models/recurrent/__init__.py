"""The recurrent network of `sequence`, which a store's `auto` also uses.

`network.py` says what it computes, `passes.py` has its gradients, and `schedule.py` fits it.
"""
