"""The selectors, and the base classes for writing another."""

from skfedfs.selectors._base import BaseFederatedSelector, BaseSelector
from skfedfs.selectors._describe import best_first as best_first
from skfedfs.selectors._describe import count_picks as count_picks
from skfedfs.selectors._describe import describe_picks as describe_picks
from skfedfs.selectors.agfdo._selector import FederatedAGFDOSelector
from skfedfs.selectors.forward._selector import FederatedForwardSelector
from skfedfs.selectors.forward._warnings import SiteEffectWarning
from skfedfs.selectors.hbcpso._selector import FederatedHBCPSOSelector
from skfedfs.summaries import WildValueWarning

__all__ = [
    "BaseFederatedSelector",
    "BaseSelector",
    "FederatedAGFDOSelector",
    "FederatedForwardSelector",
    "FederatedHBCPSOSelector",
    "SiteEffectWarning",
    "WildValueWarning",
]
