import numpy as np

from palate.kernels.jit import kernel
from palate.kernels.selection import top


def test_a_callee_has_machine_code_only_in_its_caller():
    def outer(scores, best):
        top(scores, np.uint64(0), best)

    scores, best = np.random.default_rng(0).random(100), np.zeros(5, np.int64)
    kernel(outer)(scores, best)
    assert best.tolist() == np.argsort(-scores)[:5].tolist()
    assert top.callee.overloads
    for compiled in top.callee.overloads.values():
        assert not list(compiled.library.get_defined_functions())
