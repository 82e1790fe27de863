"""Generated tables about which a reader should have no doubt."""

import numpy as np
import pandas as pd


def clean_table(rng):
    """Draw a table of any usual shape, with no code in it, at sites that differ a little."""
    n, n_sites = int(np.exp(rng.uniform(np.log(20), np.log(3000)))), int(rng.integers(1, 8))
    site = rng.integers(n_sites, size=n)

    def column():
        size, digits = 10 ** rng.uniform(-1, 4), int(rng.integers(3))
        shift = rng.normal(0, 0.5, n_sites)[site]
        return [
            lambda: (size * (1 + rng.uniform(0.02, 0.3) * (rng.normal(size=n) + shift))).round(
                digits
            ),
            lambda: (size * (rng.normal(size=n) + shift)).round(digits + 1),
            lambda: (size * rng.lognormal(shift / 2, rng.uniform(0.2, 1.2))).round(digits),
            lambda: rng.poisson(10 ** rng.uniform(-1, 2), n),
            lambda: rng.integers(rng.integers(2), rng.integers(3, 11), n),
            lambda: rng.integers(18, 100, n),
            lambda: (rng.random(n) < rng.uniform(0.02, 0.5)) * 1,
            lambda: (rng.gamma(2, size, n) * (rng.random(n) < 0.6)).round(digits),
            lambda: rng.choice(["north", "south", "east", "west", "other"], n),
        ][rng.integers(9)]()

    frame = pd.DataFrame({f"c{j}": column() for j in range(rng.integers(3, 30))})
    return frame.mask(rng.random(frame.shape) < 0.05).assign(site=site, ill=rng.integers(2, size=n))
