"""Cholesky factorisations that let other threads run.

SciPy's Python wrappers of LAPACK hold the interpreter lock, so clients could not work side by side.
Its Cython interface has the same routines, and ctypes releases the lock while it calls them.
"""

import ctypes
import sys
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.linalg import cython_blas, cython_lapack

from skfedfs._utils import Array

#: With its low bytes first, this also serves a LAPACK whose integers are half as long.
_INTEGER = ctypes.c_int64 if sys.byteorder == "little" else ctypes.c_int


class Cholesky:
    """The upper triangular U with UᵀU = matrix + diag(diagonal), in the precision of `matrix`.

    LAPACK reads an array of ours as its transpose, so to it the factor is the lower one.
    """

    def __init__(self, matrix: Array, diagonal: Array | float) -> None:
        self._work = work = np.array(matrix, order="C")
        size, failed = len(work), np.zeros(1, _INTEGER)
        work.ravel()[:: size + 1] += diagonal
        self._call("potrf", b"L", size, work, size, failed)
        if failed[0]:
            raise np.linalg.LinAlgError("The matrix is not positive definite.")

    @property
    def upper(self) -> Array:
        """A copy of U."""
        return np.triu(self._work)

    def solve(self, right: Array) -> Array:
        """Return one solution per column of `right`."""
        return self._apply("trsm", [b"T", b"N"], right)

    def times(self, right: Array) -> Array:
        """Return U·right."""
        return self._apply("trmm", [b"N"], right)

    def inverse(self) -> Array:
        """Return the inverse of UᵀU."""
        half, size = self.upper, len(self._work)
        self._call("potri", b"L", size, half, size, np.zeros(1, _INTEGER))
        whole = half + half.T
        whole.ravel()[:: size + 1] /= 2
        return whole

    def _apply(self, name: str, turns: list[bytes], right: Array) -> Array:
        x, size = np.array(right, self._work.dtype, order="C"), len(self._work)
        if x.ndim != 2 or len(x) != size:  # BLAS would read past the end
            raise ValueError(f"Expected a matrix with {size} rows, got the shape {x.shape}.")
        operands = x.shape[1], size, np.ones(1, x.dtype), self._work, size, x, x.shape[1]
        for turn in turns:
            self._call(name, b"R", b"L", turn, b"N", *operands)
        return x

    def _call(self, name: str, *arguments: Array | int | bytes) -> None:
        if all(each for each in arguments if isinstance(each, int)):  # or else there is no work
            _routine({"f": "s", "d": "d"}[self._work.dtype.char] + name)(*map(_pointer, arguments))


def _pointer(value: Array | int | bytes) -> object:
    if isinstance(value, int):
        return ctypes.byref(_INTEGER(value))
    return value if isinstance(value, bytes) else value.ctypes


@cache
def _routine(name: str) -> Callable[..., None]:
    capsule = (cython_blas.__pyx_capi__ | cython_lapack.__pyx_capi__)[name]
    signature_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    signature = signature_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    address = address_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature)
    return ctypes.CFUNCTYPE(None)(address)
