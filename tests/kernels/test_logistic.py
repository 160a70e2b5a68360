import numpy as np
import scipy.optimize
import scipy.special

from palate.kernels.jit import pin
from palate.kernels.logistic import learn_examples, new_logistic


def test_one_pass_stays_about_the_weighted_fit_of_all_examples():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(6000, 3)), np.ones(6000)])
    clicked = (rng.random(6000) < scipy.special.expit(X @ [1, -0.5, 0, -1])).astype(float)
    looked = np.where(clicked, 1.0, rng.uniform(0.3, 1, 6000))
    model, weights = pin(new_logistic(np.zeros(4), np.ones(4))), []
    for part in np.split(np.arange(6000), 60):
        learn_examples(model, X[part], clicked[part], looked[part])
        weights.append(model.weights.copy())
    best = scipy.optimize.minimize(
        lambda w: looked @ np.logaddexp(0, X @ w) - clicked @ (X @ w) + w @ w / 2, np.zeros(4)
    )
    np.testing.assert_allclose(np.mean(weights[3:], axis=0), best.x, atol=0.05)
