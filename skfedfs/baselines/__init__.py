"""The methods that the papers compare with, and two newer ones, as selectors."""

from skfedfs.baselines._copras import MLCOPRASSelector
from skfedfs.baselines._election import FeatureElectionSelector
from skfedfs.baselines._evolutionary import MOEADSelector, NSGA3Selector
from skfedfs.baselines._fedcmfs import FedCMFSSelector
from skfedfs.baselines._fmlfs import FMLFSSelector
from skfedfs.baselines._fuzzy_fmfs import FuzzyFMFSSelector
from skfedfs.baselines._glfs import GLFSSelector
from skfedfs.baselines._lrdg import LRDGSelector
from skfedfs.baselines._pdmfs import PDMFSSelector
from skfedfs.baselines._per_client import PerClientSelector
from skfedfs.baselines._reconstruction import Reconstruction as Reconstruction
from skfedfs.baselines._ssfmlfs import SSFMLFSSelector
from skfedfs.baselines._trivial import OriginalOrderSelector, RandomSelector

__all__ = [
    "FMLFSSelector",
    "FeatureElectionSelector",
    "FedCMFSSelector",
    "FuzzyFMFSSelector",
    "GLFSSelector",
    "LRDGSelector",
    "MLCOPRASSelector",
    "MOEADSelector",
    "NSGA3Selector",
    "OriginalOrderSelector",
    "PDMFSSelector",
    "PerClientSelector",
    "RandomSelector",
    "SSFMLFSSelector",
]
