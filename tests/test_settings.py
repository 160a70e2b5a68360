import pytest

import palate
from palate.policies.registry import as_policy


def test_a_spec_spells_settings():
    assert as_policy(" seals: alpha=8e3, period=250 ,") == palate.policies.SeALS(alpha=8000, period=250)
    assert palate.policies.SeALS(period=250, share=0.1).spec == "seals:period=250,share=0.1"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("bayesmf", "Did you mean bayes-mf"),
        ("seals:alpah=1", "Did you mean alpha"),
        ("greedy:alpha=1", "Unknown greedy setting"),
        ("seals:cls=1", "Unknown seals setting"),
        ("random:x=1", "There are none"),
        ("seals:alpha", "key=value"),
        ("seals:alpha=1,alpha=2", "twice"),
        ("seals:alpha=nan", "must be a number"),
        ("seals:alpha=lots", "must be a number"),
        ("seals:period=0", "whole number from 1"),
        ("seals:period=1.5", "whole number"),
        ("seals:factors=1e9", "to 256"),
        (palate.policies.SeALS, "not a policy"),
    ],
)
def test_a_bad_spec_names_its_cure(spec, message):
    with pytest.raises(palate.SettingError, match=message):
        as_policy(spec)
