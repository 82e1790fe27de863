"""The classifier of Adaptive Federated Clustering."""

from itertools import pairwise
from numbers import Real
from typing import Any

from skfedfs._docs import with_common_docs
from skfedfs._validation import (
    COUNT,
    NON_NEGATIVE,
    POSITIVE,
    Interval,
    StrOptions,
)
from skfedfs.classifiers.afc._algorithms import choose_algorithm
from skfedfs.classifiers.afc._averaging import AveragingMethod
from skfedfs.classifiers.afc._disclosure import DISCLOSURE
from skfedfs.classifiers.afc._model import Layers, ModelServer, Training
from skfedfs.classifiers.afc._network import Network
from skfedfs.classifiers.afc._predictions import NetworkPredictions
from skfedfs.classifiers.afc._private import PrivateMethod
from skfedfs.classifiers.afc._scaling import warn_of_wild_columns
from skfedfs.federation import Arrays, Federation, Method, Setting, check_arrays

#: The default number of training rounds, by privacy mechanism.
_ROUNDS = {None: 50, "gaussian": 30, "laplace": 2}


@with_common_docs
class FederatedAFCClassifier(NetworkPredictions):
    r"""A logistic model, with an optional hidden layer, trained across clients.

    In each round, clients run a few epochs of stochastic gradient descent from the global weights
    :math:`w_t` on

    .. math::

        \frac{1}{n} \sum_{i=1}^{n} \ell(w; x_i, y_i) + \frac{\alpha}{2} \lVert W \rVert^2
        + \frac{\mu}{2} \lVert w - w_t \rVert^2

    and the server adds the average of their updates, weighted by row count. :math:`\ell` is the
    cross-entropy, of a softmax for classes and of one logistic output per label for a label
    matrix; :math:`W` is the weights without the intercepts. With no `federation` this is FedAvg,
    and with :math:`\mu > 0` FedProx. Adaptive selection, clusters, compression and screening make
    it Adaptive Federated Clustering (AFC) [1]_. NaN in a label matrix is a label that the row
    does not record, and adds no loss.

    Under :class:`~skfedfs.federation.DifferentialPrivacy` clients take no steps. They send noisy
    sums of clipped row gradients, and the server descends with momentum.

    `history_` and `n_iter_` count the opening rounds too. The objective in `history_` is the mean
    cross-entropy of the model that a round started from, on the clients that were counted. It is
    NaN in the opening rounds and under privacy.

    Parameters
    ----------
    hidden_layer_size : int, default=None
        The number of rectified linear units in a hidden layer. None gives a linear model.

    algorithm : {"fedavg", "scaffold", "fedyogi"}, default="fedavg"
        "scaffold" corrects each client's drift with control variates [2]_, for twice the bytes.
        "fedyogi" lets the server take adaptive steps with momentum [3]_. Neither works under
        privacy, nor does "scaffold" with compression, screening or unweighted clusters.

    n_rounds : int, default=None
        The number of training rounds. None means 50, or under privacy 30 with Gaussian noise and
        2 with Laplace noise. The opening rounds of `scale` come on top.

    local_epochs : int, default=2
        A client's passes over its rows in each round. Not used under privacy.

    batch_size : int or None, default=32
        The most rows in one step. None means all of a client's rows. Not used under privacy.

    learning_rate : float, default=4.0
        The step size. The default suits rows of length about 1, which `scale` brings about.
        Under privacy the server takes shorter steps if the noise calls for it.

    server_learning_rate : float, default=None
        The size of the server's step. None means 1, or 0.3 for "fedyogi". Not used under privacy.

    alpha : float, default=1e-4
        The strength :math:`\alpha` of the penalty on the weights of the scaled columns.

    proximal : float, default=0.0
        The strength :math:`\mu` of the pull towards the global weights. Not used under privacy.

    scale : bool, default=True
        Centre and scale the columns first, from sums that take two to four opening rounds. Sparse
        input stays sparse. Under privacy, each row is instead scaled to length 1, in `fit` and
        in `predict`, and centred on a noisy mean.

    max_gradient_norm : float, default=0.3
        Under privacy, the length to which each row's gradient is clipped. For Laplace noise its
        L1 norm is clipped, to this times the root of the number of features. From 1e-6 to 1e6.

    keep_rounds : bool, default=False
        Keep the model of every round, for :meth:`staged_predict` and
        :meth:`staged_predict_proba`.

    federation : Federation, default=None
        What sits between the clients and the server. None is a plain weighted average.

    n_jobs : int, default=None
        How many clients work at once. It does not change the result.

    random_state : int, RandomState instance or None, default=None
        Seeds the batches, the hidden layer and the selection of clients, but never privacy noise.

    verbose : int, default=0
        Show a progress bar if above 0.

    Attributes
    ----------
    classes_ : ndarray of shape (n_labels,)
        The classes of a 1-D target, or the column numbers of a label matrix.

    coefs_ : list of ndarray
        Each layer's matrix, of shape (n_inputs, n_outputs). The scaling of columns is folded in,
        so the first acts on X as it is given.

    intercepts_ : list of ndarray
        Each layer's intercepts.

    multilabel_ : bool
        Whether the target was a label matrix.

    unit_rows_ : bool
        Whether rows are scaled to length 1 before the first layer, as after a private fit.

    {common_attributes}

    References
    ----------
    .. [1] Alhazmi, "Adaptive federated clustering for uncertainty-aware learning on decentralized
       big data platforms", PLOS ONE 20(12), 2025, https://doi.org/10.1371/journal.pone.0337069,
       section 2.3.
    .. [2] Karimireddy et al., "SCAFFOLD: Stochastic Controlled Averaging for Federated Learning",
       ICML 2020, arXiv:1910.06378.
    .. [3] Reddi et al., "Adaptive Federated Optimization", arXiv:2003.00295.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skfedfs import FederatedAFCClassifier
    >>> from skfedfs.partition import dirichlet_partition
    >>> X, y = load_wine(return_X_y=True)
    >>> ids = dirichlet_partition(y, n_clients=4, random_state=0)
    >>> model = FederatedAFCClassifier(random_state=0).fit(X, y, client_ids=ids)
    >>> model.predict(X[[0, 100, 170]])
    array([0, 1, 2])
    """

    _parameter_constraints = {
        **NetworkPredictions._parameter_constraints,
        "hidden_layer_size": [COUNT, None],
        "algorithm": [StrOptions({"fedavg", "scaffold", "fedyogi"})],
        "n_rounds": [COUNT, None],
        "local_epochs": [COUNT],
        "batch_size": [COUNT, None],
        "learning_rate": [POSITIVE],
        "server_learning_rate": [POSITIVE, None],
        "alpha": [NON_NEGATIVE],
        "proximal": [NON_NEGATIVE],
        "scale": ["boolean"],
        # Beyond these, squares underflow or noise outgrows fixed point, and privacy is lost.
        "max_gradient_norm": [Interval(Real, 1e-6, 1e6, closed="both")],
        "keep_rounds": ["boolean"],
    }

    takes_unrecorded = keeps_dtype = True
    disclosure = DISCLOSURE

    def __init__(
        self,
        hidden_layer_size: int | None = None,
        *,
        algorithm: str = "fedavg",
        n_rounds: int | None = None,
        local_epochs: int = 2,
        batch_size: int | None = 32,
        learning_rate: float = 4.0,
        server_learning_rate: float | None = None,
        alpha: float = 1e-4,
        proximal: float = 0.0,
        scale: bool = True,
        max_gradient_norm: float = 0.3,
        keep_rounds: bool = False,
        federation: Federation | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.hidden_layer_size = hidden_layer_size
        self.algorithm = algorithm
        self.n_rounds = n_rounds
        self.local_epochs = local_epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.server_learning_rate = server_learning_rate
        self.alpha = alpha
        self.proximal = proximal
        self.scale = scale
        self.max_gradient_norm = max_gradient_norm
        self.keep_rounds = keep_rounds
        self.federation = federation
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def parameters_per_label(self, setting: Setting) -> int:
        """Count the weights and intercepts on which one label's output depends."""
        if self.hidden_layer_size is None:
            return setting.n_features + 1
        return self.hidden_layer_size * (setting.n_features + 2) + 1

    def _make_method(self, setting: Setting) -> Method:
        hidden = () if self.hidden_layer_size is None else (int(self.hidden_layer_size),)
        training = Training(
            Network((setting.n_features, *hidden, setting.n_labels), setting.multiclass),
            n_rounds=int(self.n_rounds or _ROUNDS[setting.mechanism]),
            learning_rate=float(self.learning_rate),
            alpha=float(self.alpha),
            scale=bool(self.scale),
            keep_rounds=bool(self.keep_rounds),
            unrecorded=setting.unrecorded,
        )
        if setting.mechanism is not None:
            if self.algorithm != "fedavg":
                raise ValueError(
                    f"algorithm={self.algorithm!r} works on the steps that clients take, and under "
                    "privacy they take none. Leave algorithm at 'fedavg'."
                )
            bound = float(self.max_gradient_norm)
            return PrivateMethod(training, mechanism=setting.mechanism, max_gradient_norm=bound)
        federation = self.federation or Federation()
        algorithm = choose_algorithm(self.algorithm, self.server_learning_rate, federation)
        return AveragingMethod(
            training,
            algorithm,
            by_label=setting.unrecorded and algorithm.by_label,
            local_epochs=int(self.local_epochs),
            batch_size=self.batch_size,
            proximal=float(self.proximal),
        )

    def _adopt(self, server: ModelServer, setting: Setting) -> None:
        self._stages = server.stages
        self._take(server.layers(), setting)
        warn_of_wild_columns(server.wild, setting.feature_names)

    def _export(self) -> Arrays:
        layers = {"coef": self.coefs_, "intercept": self.intercepts_}
        return {f"{name}{i}": a for name, each in layers.items() for i, a in enumerate(each)}

    def _import(self, arrays: Arrays, setting: Setting) -> None:
        hidden = [] if self.hidden_layer_size is None else [self.hidden_layer_size]
        widths = list(pairwise([setting.n_features, *hidden, setting.n_labels]))
        shapes: dict[str, tuple[int, ...]] = {f"coef{i}": pair for i, pair in enumerate(widths)}
        check_arrays(arrays, shapes | {f"intercept{i}": pair[1:] for i, pair in enumerate(widths)})
        coefs = [arrays[f"coef{i}"] for i in range(len(widths))]
        self._take((coefs, [arrays[f"intercept{i}"] for i in range(len(widths))]), setting)

    def _take(self, layers: Layers, setting: Setting) -> None:
        self.unit_rows_ = bool(self.scale) and setting.mechanism is not None
        self.coefs_, self.intercepts_ = layers
