"""Pooled moments, quantiles and histograms, open and private. Nothing here is public."""

from skfedfs.summaries._chaining import AfterSummary as AfterSummary
from skfedfs.summaries._chaining import OnTransformedRows as OnTransformedRows
from skfedfs.summaries._chaining import Summary as Summary
from skfedfs.summaries._clipping import MARGIN as MARGIN
from skfedfs.summaries._clipping import LabelRates as LabelRates
from skfedfs.summaries._clipping import label_directions as label_directions
from skfedfs.summaries._clipping import noisy_plan as noisy_plan
from skfedfs.summaries._clipping import order_of as order_of
from skfedfs.summaries._clipping import signed_parts as signed_parts
from skfedfs.summaries._clipping import warn_if_lopsided as warn_if_lopsided
from skfedfs.summaries._moments import Moments as Moments
from skfedfs.summaries._moments import column_sums as column_sums
from skfedfs.summaries._moments import spread_of as spread_of
from skfedfs.summaries._noisy_histograms import CLEAR as CLEAR
from skfedfs.summaries._noisy_histograms import clear_runs as clear_runs
from skfedfs.summaries._noisy_histograms import weighted_quantiles as weighted_quantiles
from skfedfs.summaries._noisy_histograms import with_total as with_total
from skfedfs.summaries._private_histograms import PrivateHistograms as PrivateHistograms
from skfedfs.summaries._quantiles import Knots as Knots
from skfedfs.summaries._quantiles import Quantiles as Quantiles
from skfedfs.summaries._quantiles import RoughKnots as RoughKnots
from skfedfs.summaries._sums import added as added
from skfedfs.summaries._sums import inner_products as inner_products
from skfedfs.summaries._wild_values import WildValueWarning as WildValueWarning
from skfedfs.summaries._wild_values import wild_columns as wild_columns
