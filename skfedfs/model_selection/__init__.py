"""Tuning and validating a federated pipeline, with no pooled row."""

from skfedfs.model_selection._columns import check_columns as check_columns
from skfedfs.model_selection._columns import reads_own_columns as reads_own_columns
from skfedfs.model_selection._cv import leaves_clients_out as leaves_clients_out
from skfedfs.model_selection._equation import curve_table, model_table
from skfedfs.model_selection._groups import for_folds as for_folds
from skfedfs.model_selection._prepare import prepared as prepared
from skfedfs.model_selection._report._study import save_report
from skfedfs.model_selection._report._validation import (
    save_validation_report as save_validation_report,
)
from skfedfs.model_selection._results import parameter_columns as parameter_columns
from skfedfs.model_selection._search import FederatedGridSearchCV
from skfedfs.model_selection._study import make_study
from skfedfs.model_selection.evidence._concerns import figures_of as figures_of
from skfedfs.model_selection.evidence._concerns import outcome_names as outcome_names
from skfedfs.model_selection.evidence._concerns import too_few_events as too_few_events
from skfedfs.model_selection.evidence._measures import performance_of
from skfedfs.model_selection.evidence._stages import OPTIONAL_EVIDENCE as OPTIONAL_EVIDENCE
from skfedfs.model_selection.evidence._tables import name_search as name_search
from skfedfs.model_selection.scoring._method import Scoring as Scoring
from skfedfs.model_selection.scoring._method import metrics_of as metrics_of

__all__ = [
    "FederatedGridSearchCV",
    "curve_table",
    "make_study",
    "model_table",
    "performance_of",
    "save_report",
]
