"""The layer between clients and server, and the interface that a new method implements."""

from skfedfs.federation._estimator import FederatedEstimator as FederatedEstimator
from skfedfs.federation._estimator import WeightedEstimator as WeightedEstimator
from skfedfs.federation._federate import federate, total_privacy_spent
from skfedfs.federation.engine._builder import Planner as Planner
from skfedfs.federation.engine._builder import assemble as assemble
from skfedfs.federation.engine._builder import build_run as build_run
from skfedfs.federation.engine._builder import steps_of as steps_of
from skfedfs.federation.engine._channel import ClientError
from skfedfs.federation.engine._conductor import conduct as conduct
from skfedfs.federation.engine._folds import Fold as Fold
from skfedfs.federation.engine._halves import LOSS as LOSS
from skfedfs.federation.engine._halves import Arrays as Arrays
from skfedfs.federation.engine._halves import (
    ClientHalf,
    Method,
    Plan,
    Release,
    ServerHalf,
    Setting,
    Total,
)
from skfedfs.federation.engine._history import keep_record as keep_record
from skfedfs.federation.engine._host import Host as Host
from skfedfs.federation.engine._naming import name_result as name_result
from skfedfs.federation.engine._packet import MalformedPacketError as MalformedPacketError
from skfedfs.federation.engine._packet import Packet as Packet
from skfedfs.federation.engine._packet import check_arrays
from skfedfs.federation.engine._participant import Participant as Participant
from skfedfs.federation.engine._random import draw_seed as draw_seed
from skfedfs.federation.engine._run import Run as Run
from skfedfs.federation.engine._runtime import Reply as Reply
from skfedfs.federation.engine._stage import Stage as Stage
from skfedfs.federation.engine._step import Disclosure, Step
from skfedfs.federation.engine._step import restore as restore
from skfedfs.federation.parts._clustering import Clustering
from skfedfs.federation.parts._compression import Compression
from skfedfs.federation.parts._federation import Federation
from skfedfs.federation.parts._part import Part as Part
from skfedfs.federation.parts._robust import FoolsGold, Krum, NormClipping
from skfedfs.federation.parts._screening import Screening
from skfedfs.federation.parts._selection import AdaptiveSelection, RandomSelection
from skfedfs.federation.privacy._accounting import gaussian_epsilon as gaussian_epsilon
from skfedfs.federation.privacy._accounting import gaussian_multiplier as gaussian_multiplier
from skfedfs.federation.privacy._budget import portion as portion
from skfedfs.federation.privacy._differential import (
    DifferentialPrivacy,
    PrivacySpent,
    PrivacyWarning,
)
from skfedfs.federation.privacy._encryption import MIN_CLIENTS as MIN_CLIENTS
from skfedfs.federation.privacy._paillier import Paillier
from skfedfs.federation.privacy._peer_keys import PeerKeys as PeerKeys
from skfedfs.federation.privacy._secure_sum import SecureSum
from skfedfs.federation.privacy._value_limit import within_reach as within_reach
from skfedfs.federation.simulation._simulate import simulate as simulate
from skfedfs.federation.simulation._stacks import stacked as stacked
from skfedfs.federation.simulation._threads import single_threaded as single_threaded

__all__ = [
    "AdaptiveSelection",
    "ClientError",
    "ClientHalf",
    "Clustering",
    "Compression",
    "DifferentialPrivacy",
    "Disclosure",
    "Federation",
    "FoolsGold",
    "Krum",
    "Method",
    "NormClipping",
    "Paillier",
    "Plan",
    "PrivacySpent",
    "PrivacyWarning",
    "RandomSelection",
    "Release",
    "Screening",
    "SecureSum",
    "ServerHalf",
    "Setting",
    "Step",
    "Total",
    "check_arrays",
    "federate",
    "total_privacy_spent",
]
