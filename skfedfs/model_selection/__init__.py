"""Tuning and validating a federated pipeline, with no pooled row."""

from skfedfs.model_selection._columns import check_columns as check_columns
from skfedfs.model_selection._columns import reads_own_columns as reads_own_columns
from skfedfs.model_selection._evidence import name_search as name_search
from skfedfs.model_selection._report._page import save_report
from skfedfs.model_selection._run import parameter_columns as parameter_columns
from skfedfs.model_selection._search import FederatedGridSearchCV
from skfedfs.model_selection.scoring._method import Scoring as Scoring
from skfedfs.model_selection.scoring._method import metrics_of as metrics_of

__all__ = ["FederatedGridSearchCV", "save_report"]
