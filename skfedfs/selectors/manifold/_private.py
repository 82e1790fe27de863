"""The private route of the published methods: one noisy sum over disjoint blocks of rows."""

import warnings

import numpy as np
from scipy import sparse

from skfedfs._rows import count_recorded, take
from skfedfs._utils import Array, Matrix, dense, varying_columns
from skfedfs.federation import (
    Arrays,
    ClientHalf,
    Method,
    Plan,
    PrivacyWarning,
    Release,
    ServerHalf,
    Total,
    check_arrays,
)
from skfedfs.selectors.manifold import _unrecorded
from skfedfs.selectors.manifold._method import ScoreMethod
from skfedfs.summaries import AskingServer

#: Keeps a vector's norm below 1 whatever the rounding.
_SHRINK = 1 - 1e-9
#: The share of the budget that counts who records each label, if some may not.
_CENSUS_SHARE = 0.05


class BlockVotes(Method, ClientHalf):
    """Each block of a few rows casts a vote: its column scores, non-negative and of norm 1.

    Blocks are drawn without a look at the values, and a vote depends on its own block alone. So
    replacing one row changes one vote. The norm is the one that the noise is calibrated to:
    Euclidean for Gaussian noise, and the sum for Laplace noise.
    """

    in_blocks = True
    min_rows = 2
    memory_advice = "Use a smaller block_size or n_jobs."

    def __init__(self, scorer: ScoreMethod, block_size: int, mechanism: str) -> None:
        self.scorer, self.block_size = scorer, block_size
        self.order = 1 if mechanism == "laplace" else 2
        self.max_rounds = 1 + scorer.unrecorded

    def server(self, sizes: list[int], rng: np.random.Generator) -> ServerHalf:
        return _Tally(self, sum(map(self.n_blocks, sizes)) / sum(sizes))

    def plan(self, request: Arrays) -> Plan:
        width, n_labels, share = self.scorer.n_features, self.scorer.n_labels, 1.0
        if self.scorer.unrecorded:
            _unrecorded.check_request(request, {}, n_labels)
            share -= _CENSUS_SHARE
        else:
            check_arrays(request, {})
        if "census" in request:
            release = Release(l2=np.sqrt(n_labels), l1=n_labels, share=_CENSUS_SHARE)
            return Plan(
                {"recorded": (n_labels,)},
                averaged=False,
                nature="statistic",
                release=release,
                compressible=False,
            )
        # Two votes have no negative product, so they lie at most √2 apart.
        release = Release(np.sqrt(2), 2.0 if self.order == 1 else np.sqrt(2 * width), share)
        return Plan({"scores": (width,)}, averaged=False, nature="statistic", release=release)

    def memory(self, sizes: list[int], n_workers: int, density: float | None) -> float:
        largest = [min(size, 2 * self.block_size) for size in sorted(sizes)[-n_workers:]]
        return self.scorer.memory(largest, n_workers, density)

    def n_blocks(self, n_rows: int) -> int:
        """Return how many blocks a client makes. Spare rows are spread over them."""
        return max(1, n_rows // self.block_size)

    def update(
        self, X: Matrix, Y: Matrix, state: Arrays, request: Arrays, rng: np.random.Generator
    ) -> Arrays:
        if "census" in request:
            return {"recorded": count_recorded(Y)}
        total = np.zeros(X.shape[1])
        blocks = np.array_split(rng.permutation(X.shape[0]), self.n_blocks(X.shape[0]))
        # With one stream for all, what a block drew would depend on the blocks before it.
        for rows, seed in zip(blocks, rng.integers(2**63, size=len(blocks)), strict=True):
            (columns, features), labels = _compact(take(X, rows)), dense(Y[rows])
            if self.scorer.unrecorded:
                # The boost is public, so a vote still depends on its own block alone. A label
                # gets less of it where the block has gaps, and so less to say.
                labels = _unrecorded.fill(
                    labels, request["boost"] ** np.isfinite(labels).mean(axis=0)
                )
            total[columns] += self._vote(features, labels, np.random.default_rng(seed))
        return {"scores": total}

    def _vote(self, X: Array, Y: Array, rng: np.random.Generator) -> Array | float:
        """Return a vote, or zero. An error or a warning here would tell of the rows."""
        if not (X.size and varying_columns(Y).any()):
            return 0.0
        with np.errstate(all="ignore"):
            try:
                scores = np.abs(self.scorer.score_block(X, Y, rng))
            except (ArithmeticError, ValueError):  # LinAlgError is a ValueError
                return 0.0
            scores /= scores.max()
            vote = scores * (_SHRINK / np.linalg.norm(scores, self.order))
        return vote if np.isfinite(vote).all() else 0.0


class _Tally(AskingServer):
    def __init__(self, method: BlockVotes, blocks_per_row: float) -> None:
        self.method, self.blocks_per_row = method, blocks_per_row
        self.asked = _unrecorded.census_request() if method.scorer.unrecorded else {}

    def receive(self, total: Total) -> None:
        if "census" in self.asked:
            # Each count gets the benefit of the doubt, so that noise alone boosts no label.
            counts = (total.arrays["recorded"] + 2 * total.noise).clip(0, total.n_rows)
            self.asked = {"boost": _unrecorded.boost(counts)}
            return
        n_votes = total.n_rows * self.blocks_per_row
        self.scores, self.has_result = total.arrays["scores"] / n_votes, True
        # What a column would collect if the votes were spread evenly, from public facts alone.
        typical = n_votes / len(self.scores) ** (1 / self.method.order)
        if total.noise > typical:
            warnings.warn(
                f"The privacy noise is expected to drown the signal: its deviation is "
                f"{total.noise:.3g}, and a typical column collects at most {typical:.3g} from "
                f"{total.n_rows} rows. The ranking may be little better than chance. Use more "
                "rows, fewer columns, a larger epsilon, Gaussian noise or a secure sum.",
                PrivacyWarning,
                stacklevel=2,
            )


def _compact(block: Matrix) -> tuple[Array, Array]:
    """Return the columns that vary in a block, and their values as an array."""
    if sparse.issparse(block):
        columns, places = np.unique(block.indices, return_inverse=True)
        values = np.zeros((block.shape[0], len(columns)))
        values[np.repeat(np.arange(len(values)), np.diff(block.indptr)), places] = block.data
    else:
        columns, values = np.arange(block.shape[1]), block
    varying = varying_columns(values)
    return columns[varying], values[:, varying]
