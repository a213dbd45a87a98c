"""The natural logarithm as plain arithmetic, which the compiler can run on several values at once.

A call to the C library's `log` would keep a loop from being vectorised.
"""

import math
from typing import Any

import numpy as np

from stream_nb.model.compiled import inline

_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))
_LOG_2 = math.log(2)


@inline
def log(x: float) -> float:
    """Within 1e-15 relative, for a positive number that is not subnormal.

    With x = m 2^e and m near 1, it sums the series of log m = 2 atanh((m - 1) / (m + 1)).
    """
    bits: Any = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_HALF) >> 52
    mantissa: Any = np.int64(bits - (exponent << 52)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    q = s * s
    r = q * q
    even = 2 + r * (2 / 5 + r * (2 / 9 + r * (2 / 13 + r * (2 / 17))))
    odd = 2 / 3 + r * (2 / 7 + r * (2 / 11 + r * (2 / 15 + r * (2 / 19))))
    return float(np.int32(exponent) * _LOG_2 + s * (even + q * odd))
