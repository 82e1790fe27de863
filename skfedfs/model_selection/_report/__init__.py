"""The evidence of a study, or of a validation, as one page."""
