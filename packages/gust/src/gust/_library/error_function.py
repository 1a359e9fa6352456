"""`erf` and `erfc`."""

import math

from gust._library.declare import derivative, elementwise
from gust._library.double import error_function as double
from gust._library.exponentials import exp, exp_of_sum, quick_exp2
from gust._library.floats import copysign, high_half, quick_divide
from gust._library.signatures import Float1
from gust._types import f32
from gust_macros import primitives as p

# Past these, erf rounds to 1 and erfc to 0.
_ERF_LIMIT = 4.0
_ERFC_LIMIT = 10.1


def _erf(x: f32) -> f32:
    s = x * x
    q = p.fma(s, -0.00056312163, 0.004917484)
    q = p.fma(q, s, -0.026711227)
    q = p.fma(q, s, 0.11280175)
    q = p.fma(q, s, -0.37612325)
    q = p.fma(q, s, 0.12837912)
    small = p.fma(q, x, x)
    # From 1 on, the polynomial is log2(erfc(a)).
    a = p.minimum(p.absolute(x), _ERF_LIMIT)
    q = p.fma(a, -0.0016597055, 0.0213203)
    q = p.fma(q, a, -0.12787202)
    q = p.fma(q, a, -0.94422805)
    q = p.fma(q, a, -1.6121229)
    q = p.fma(q, a, -0.003854467)
    large = copysign(1.0 - quick_exp2(q), x)
    return large if s > 1.0 else small


def _erfc(x: f32) -> f32:
    # The polynomial is (1 + 2a) exp(a^2) erfc(a) - 1, which varies little over the whole range.
    a = p.keep(_ERFC_LIMIT) if p.absolute(x) > _ERFC_LIMIT else p.absolute(x)
    t = quick_divide(a - 2.0, a + 2.0)
    q = p.fma(t, -0.00040228048, -0.0012365376)
    q = p.fma(q, t, 0.0013089334)
    q = p.fma(q, t, 0.008636891)
    q = p.fma(q, t, -0.008054562)
    q = p.fma(q, t, -0.05420538)
    q = p.fma(q, t, 0.16405372)
    q = p.fma(q, t, -0.16603142)
    q = p.fma(q, t, -0.09276384)
    q = p.fma(q, t, 0.2769784)
    high = high_half(a)
    gaussian = exp_of_sum(p.keep(-high * high), p.keep(p.keep(high - a) * (a + high)))
    tail = p.fma(q, gaussian, gaussian) / p.fma(a, 2.0, 1.0)
    return 2.0 - tail if x < 0.0 else tail


erf: Float1 = elementwise("erf", _erf, double.erf, host=math.erf, spellings=[math.erf])
erfc: Float1 = elementwise("erfc", _erfc, double.erfc, host=math.erfc, spellings=[math.erfc])

derivative(erf, lambda x, y: 2 / math.sqrt(math.pi) * exp(-x * x))
derivative(erfc, lambda x, y: -2 / math.sqrt(math.pi) * exp(-x * x))
