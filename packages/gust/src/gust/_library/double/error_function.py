"""`erf` and `erfc` of f64."""

from gust._library.double.exponentials import exp_of_sum
from gust._library.floats import copysign, high_half, quick_divide
from gust._types import f64
from gust_macros import primitives as p

# Past this, erfc rounds to 0.
_ERFC_LIMIT = 27.3


def erfc(x: f64) -> f64:
    # The polynomial is (1 + 2a) exp(a^2) erfc(a) - 1, which varies little over the whole range.
    a = p.keep(f64(_ERFC_LIMIT)) if p.absolute(x) > _ERFC_LIMIT else p.absolute(x)
    t = quick_divide(a - 4.0, a + 4.0)
    q = p.fma(t, -1.8018601931742254e-09, -1.3685270708595447e-08)
    q = p.fma(q, t, -7.923893161467018e-09)
    q = p.fma(q, t, 1.1519407851065999e-07)
    q = p.fma(q, t, 6.311994729304892e-08)
    q = p.fma(q, t, -8.346975748430522e-07)
    q = p.fma(q, t, 3.0100097646241207e-07)
    q = p.fma(q, t, 5.717348296675533e-06)
    q = p.fma(q, t, -1.1224645040992579e-05)
    q = p.fma(q, t, -2.4402829519795757e-05)
    q = p.fma(q, t, 0.00015062222076343146)
    q = p.fma(q, t, -0.00019925563626451207)
    q = p.fma(q, t, -0.0007577733442117303)
    q = p.fma(q, t, 0.005031969786064272)
    q = p.fma(q, t, -0.016197734057450765)
    q = p.fma(q, t, 0.03716751555818479)
    q = p.fma(q, t, -0.06633036581176142)
    q = p.fma(q, t, 0.09373283499714613)
    q = p.fma(q, t, -0.10103906603634132)
    q = p.fma(q, t, 0.06809705425472305)
    q = p.fma(q, t, 0.015379652102620784)
    q = p.fma(q, t, -0.1396211168405627)
    q = p.fma(q, t, 0.2329951186255525)
    high = high_half(a)
    gaussian = exp_of_sum(p.keep(-high * high), p.keep(p.keep(high - a) * (a + high)))
    tail = p.fma(q, gaussian, gaussian) / p.fma(a, 2.0, 1.0)
    return 2.0 - tail if x < 0.0 else tail


def erf(x: f64) -> f64:
    s = x * x
    if s > 1.0:
        return copysign(1.0 - erfc(p.absolute(x)), x)
    q = p.fma(s, -7.58300766773673e-10, 1.360488479427405e-08)
    q = p.fma(q, s, -1.6181602368521395e-07)
    q = p.fma(q, s, 1.644388331735364e-06)
    q = p.fma(q, s, -1.4924447565788235e-05)
    q = p.fma(q, s, 0.0001205527973889494)
    q = p.fma(q, s, -0.0008548325465601472)
    q = p.fma(q, s, 0.00522397759644939)
    q = p.fma(q, s, -0.026866170641937637)
    q = p.fma(q, s, 0.11283791670936891)
    q = p.fma(q, s, -0.37612638903183343)
    q = p.fma(q, s, 0.12837916709551256)
    return p.fma(q, x, x)
