"""What the summaries' uploads hold, in the words of a disclosure page."""

COUNTS = {"n": "for each column, how many rows have a value"}
SUMS = {"x": "the sum of each column"}
SQUARES = {"xx": "the sum of each column's squares"}
MOMENTS = COUNTS | SUMS | SQUARES
QUANTILES = {"bins": "for each column, how many values lie in each of many narrow ranges"}
KNOTS = MOMENTS | {
    "weight": "how many rows there are, or their total weight",
    "bins": "for each column, how many values lie in each of 32 ranges",
    "bin_sums": "the sum of the values in each of those ranges, so that even the total shows a "
    "value that is alone in its range",
    "bin_squares": "the sum of their squares",
}
HISTOGRAMS = {"histograms": "for each column, how many values lie in each range"}
RATES = {"labels": "for each label, how many rows have it, and how many do not record it"}
LOSS = {"loss": "one number for how well the fit suits the rows here"}
RECORDED = {"recorded": "for each label, how widely the rows here record it"}
