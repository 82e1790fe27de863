"""The mark of a baseline that its authors have not fully described."""


class Reconstruction:
    """Mixin for a selector that is written from an outline, and fills in the rest by choice.

    A comparison puts † after the name of such a selector, and of any that wraps one.
    """
