from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skfedfs.federation.privacy._fixed_point import UNITLESS, FixedPoint, limbs, wrap

pytestmark = pytest.mark.parametrize("code", [UNITLESS, *map(FixedPoint.choose, [False, True])])


def integers(words):
    return [int.from_bytes(row.tobytes(), "little") for row in words]


def spread(code, seed, size, n_terms):
    """Values of both signs, from below the resolution to the limit."""
    rng = np.random.default_rng(seed)
    powers = rng.integers(-5, code.magnitude_bits(n_terms) + 1, size) - code.fraction
    return rng.uniform(-1, 1, size) * 2.0**powers


def test_encoding_equals_python_integers(code):
    values = spread(code, 0, 5000, 3)
    literal = [round(Fraction(value) * 2**code.fraction) % 2**code.bits for value in values]
    assert integers(code.encode(values, 3)) == literal


def test_sums_carry_like_python_integers(code):
    rng, width = np.random.default_rng(0), code.bits // 8
    # The first entries carry and borrow through every word.
    a = code.from_bytes(b"\xff" * width + bytes(width) + rng.bytes(300 * width))
    b = code.from_bytes((1).to_bytes(width, "little") * 2 + rng.bytes(300 * width))
    for factor in (1, -1, 10**6):
        total = wrap(limbs(a) + factor * limbs(b).astype(np.int64))
        pairs = zip(integers(a), integers(b), strict=True)
        assert integers(total) == [(x + factor * y) % 2**code.bits for x, y in pairs]


@pytest.mark.parametrize("n_terms", [3, 4, 63, 64])
def test_a_total_is_the_true_sum_up_to_rounding(code, n_terms):
    terms = spread(code, n_terms, (n_terms, 100), n_terms)
    largest = np.nextafter(2.0 ** (code.magnitude_bits(n_terms) - code.fraction), 0)
    terms[:, :2] = largest, -largest
    total = np.zeros((100, code.bits // 32), dtype=np.int64)
    for term in terms:
        total += limbs(code.encode(term, n_terms))
    true = [float(sum(map(Fraction, column))) for column in terms.T]
    assert_allclose(code.decode(wrap(total)), true, 5e-16, n_terms * 2.0**-code.fraction)


def test_ordinary_values_and_zeros_come_back_unchanged(code):
    rng = np.random.default_rng(0)
    low, high = {128: (-3, 16), 192: (-20, 16), 320: (-30, 45)}[code.bits]
    values = rng.choice([-1, 0, 1], 1000) * 10 ** rng.uniform(low, high, 1000)
    decoded = code.decode(code.encode(values, 20))
    assert_array_equal(decoded, values)
    assert not np.signbit(decoded[values == 0]).any()


@pytest.mark.parametrize("sign", [1, -1])
def test_what_could_overflow_is_refused(code, sign):
    for value in (2.0 ** (code.magnitude_bits(5) - code.fraction), 1e308):
        with pytest.raises(ValueError, match=r"could overflow\. Scale the features down"):
            code.encode(np.array([0, sign * value]), 5)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_what_is_not_finite_is_refused(code, value):
    with pytest.raises(ValueError, match="NaN or infinity"):
        code.encode(np.array([0, value]), 5)
