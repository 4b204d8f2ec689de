"""The linear algebra that the codec's kernels need. Numba's own loads SciPy's BLAS and has no FFT."""

import math

import numpy as np

from neft.kernels import kernel, times


@kernel
def turn(cycles: float) -> complex:
    """exp(−j2π·cycles) in full precision, for scalars."""
    return complex(math.cos(2 * math.pi * cycles), -math.sin(2 * math.pi * cycles))


@kernel(reorder_sums=True)
def dot(left: np.ndarray, right: np.ndarray) -> complex:
    """Σ conj(left)·right of complex64 vectors."""
    total = 0j
    for start in range(0, len(left), 4096):  # float32 sums stay accurate while they are short
        first, second = left[start : start + 4096], right[start : start + 4096]
        real = imag = np.float32(0)
        for at in range(len(first)):
            real += first[at].real * second[at].real + first[at].imag * second[at].imag
            imag += first[at].real * second[at].imag - first[at].imag * second[at].real
        total += complex(real, imag)
    return total


@kernel
def add_scaled(target: np.ndarray, factor: complex, source: np.ndarray) -> None:
    """target += factor·source, for complex64 vectors."""
    single = np.complex64(factor)
    for at in range(len(target)):
        target[at] += times(single, source[at])


@kernel
def copy(target: np.ndarray, source: np.ndarray) -> None:
    """target[:] = source for vectors, which Numba takes seconds to compile."""
    for at in range(len(source)):
        target[at] = source[at]


@kernel
def eliminate(matrix: np.ndarray, steps: int) -> None:
    """Gaussian elimination, in place, on the upper triangle of a positive semidefinite complex matrix.

    The rows after `steps` are left holding the Schur complement.
    """
    for pivot in range(steps):
        if not matrix[pivot, pivot].real > 1e-30:  # rounding has left nothing: freeze this unknown
            matrix[pivot, pivot] = 1e30
        for row in range(pivot + 1, len(matrix)):
            factor = times(matrix[pivot, row].conjugate(), 1 / matrix[pivot, pivot].real)
            target, source = matrix[row, row:], matrix[pivot, row:]
            for at in range(len(target)):
                target[at] -= times(factor, source[at])


@kernel
def carried(factored: np.ndarray, row: int, later: np.ndarray) -> complex:
    """What the unknowns after `row` take from it, in a matrix that `eliminate` has been through."""
    total = 0j
    for at in range(row + 1, len(factored)):
        total += times(factored[row, at], later[at])
    return total * (1 / factored[row, row].real)


@kernel
def solve(factored: np.ndarray, vector: np.ndarray) -> None:
    """Divide `vector`, in place, by a matrix that `eliminate` has been through."""
    for pivot in range(len(factored)):
        vector[pivot] *= 1 / factored[pivot, pivot].real
        for row in range(pivot + 1, len(factored)):
            vector[row] -= times(factored[pivot, row].conjugate(), vector[pivot])
    for row in range(len(factored) - 1, -1, -1):
        vector[row] -= carried(factored, row, vector)


@kernel
def inverse_fft(rows: np.ndarray) -> None:
    """Unscaled inverse DFT down the columns of complex64 [a power of two, any], in place.

    The rows come out in bit-reversed order.
    """
    half = len(rows) // 2
    while half:
        for offset in range(half):
            twiddle = np.complex64(turn(-offset / (2 * half)))
            for row in range(offset, len(rows), 2 * half):
                upper, lower = rows[row], rows[row + half]
                for at in range(len(upper)):
                    upper[at], lower[at] = upper[at] + lower[at], times(upper[at] - lower[at], twiddle)
        half //= 2
