"""64-bit integers as a `uint2`, the low word first, for devices that have none of their own.

The bitwise operators work on a `uint2` as they are. Each other primitive has a function here, named for it.
"""

from gust_macros.types import Scalar

PAIRS = {
    "gust_pair_add": """
uint2 gust_pair_add(uint2 a, uint2 b) { return uint2(a.x + b.x, a.y + b.y + uint(a.x + b.x < a.x)); }""",
    "gust_pair_subtract": """
uint2 gust_pair_subtract(uint2 a, uint2 b) { return uint2(a.x - b.x, a.y - b.y - uint(a.x < b.x)); }""",
    "gust_pair_negate": """
uint2 gust_pair_negate(uint2 a) { return gust_pair_subtract(uint2(0u), a); }""",
    "gust_pair_multiply": """
uint2 gust_pair_multiply(uint2 a, uint2 b)
{
    uint2 p = uint2(a.x & 0xffffu, a.x >> 16u);
    uint2 q = uint2(b.x & 0xffffu, b.x >> 16u);
    uint middle = p.y * q.x + ((p.x * q.x) >> 16u);
    uint high = p.y * q.y + (middle >> 16u) + ((p.x * q.y + (middle & 0xffffu)) >> 16u);
    return uint2(a.x * b.x, high + a.x * b.y + a.y * b.x);
}""",
    "gust_pair_equal": """
bool gust_pair_equal(uint2 a, uint2 b) { return ((a.x ^ b.x) | (a.y ^ b.y)) == 0u; }""",
    "gust_pair_not_equal": """
bool gust_pair_not_equal(uint2 a, uint2 b) { return !gust_pair_equal(a, b); }""",
    "gust_pair_shift_left": """
uint2 gust_pair_shift_left(uint2 a, uint2 count)
{
    uint n = count.x & 31u;
    return count.x < 32u ? uint2(a.x << n, (a.y << n) | ((a.x >> 1u) >> (31u - n))) : uint2(0u, a.x << n);
}""",
    "gust_pair_divide": """
uint4 gust_pair_divide(uint2 a, uint2 b)
{
    if ((a.y | b.y) == 0u) return uint4(a.x / b.x, 0u, a.x % b.x, 0u);
    uint2 rest = uint2(0u);
    uint left = 64u;
    while (left > 0u)
    {
        bool carry = rest.y > 0x7fffffffu;
        rest = uint2((rest.x << 1u) | (a.y >> 31u), (rest.y << 1u) | (rest.x >> 31u));
        bool fits = carry || !gust_u64_less(rest, b);
        a = uint2((a.x << 1u) | uint(fits), (a.y << 1u) | (a.x >> 31u));
        rest = fits ? gust_pair_subtract(rest, b) : rest;
        --left;
    }
    return uint4(a, rest);
}""",
    "gust_pair_quotient": """
uint2 gust_pair_quotient(uint2 a, uint2 b) { return gust_pair_divide(a, b).xy; }""",
    "gust_pair_remainder": """
uint2 gust_pair_remainder(uint2 a, uint2 b) { return gust_pair_divide(a, b).zw; }""",
    "gust_pair_absolute": """
uint2 gust_pair_absolute(uint2 a) { return a.y > 0x7fffffffu ? gust_pair_negate(a) : a; }""",
    "gust_pair_from_int": """
uint2 gust_pair_from_int(int x) { return uint2(asuint(x), asuint(x >> 31u)); }""",
    "gust_pair_as_f64": """
double gust_pair_as_f64(uint2 a) { return gust_f64(a.x, a.y); }""",
    # The bits that are shifted out survive as one sticky bit, so the conversion rounds once.
    "gust_u64_to_float": """
float gust_u64_to_float(uint2 a)
{
    if (a.y == 0u) return float(a.x);
    uint spare = 31u - firstbithigh(a.y);
    uint2 top = gust_pair_shift_left(a, uint2(spare, 0u));
    return float(top.y | uint(top.x != 0u)) * asfloat((159u - spare) << 23u);
}""",
    "gust_u64_to_double": """
double gust_u64_to_double(uint2 a) { return double(a.y) * 4294967296.0l + double(a.x); }""",
    "gust_i64_to_float": """
float gust_i64_to_float(uint2 a)
{
    return gust_u64_to_float(gust_pair_absolute(a)) * (a.y > 0x7fffffffu ? -1.0f : 1.0f);
}""",
    "gust_i64_to_double": """
double gust_i64_to_double(uint2 a) { return double(asint(a.y)) * 4294967296.0l + double(a.x); }""",
    "gust_u64_from_float": """
uint2 gust_u64_from_float($T x)
{
    if (x >= 18446744073709551616.0f) return uint2(0xffffffffu);
    if (!(x > 0.0f)) return uint2(0u);
    $T high = floor(x * 2.3283064365386963e-10f);
    return uint2(uint(x - high * 4294967296.0f), uint(high));
}""",
    "gust_i64_from_float": """
uint2 gust_i64_from_float($T x)
{
    if (x >= 9223372036854775808.0f) return uint2(0xffffffffu, 0x7fffffffu);
    if (x <= -9223372036854775808.0f) return uint2(0u, 0x80000000u);
    uint2 size = gust_u64_from_float(abs(x));
    return x < 0.0f ? gust_pair_negate(size) : size;
}""",
}
# What differs with the sign: `$S` is i64 or u64, and `$H` the type of its high word.
_SIGNED = {
    "less": "bool $N(uint2 a, uint2 b) { return $H(a.y) < $H(b.y) || (a.y == b.y && a.x < b.x); }",
    "greater": "bool $N(uint2 a, uint2 b) { return gust_$S_less(b, a); }",
    "less_equal": "bool $N(uint2 a, uint2 b) { return !gust_$S_less(b, a); }",
    "greater_equal": "bool $N(uint2 a, uint2 b) { return !gust_$S_less(a, b); }",
    "minimum": "uint2 $N(uint2 a, uint2 b) { return gust_$S_less(b, a) ? b : a; }",
    "maximum": "uint2 $N(uint2 a, uint2 b) { return gust_$S_less(a, b) ? b : a; }",
    "shift_right": """
uint2 $N(uint2 a, uint2 count)
{
    uint n = count.x & 31u;
    uint high = uint($H(a.y) >> n);
    if (count.x >= 32u) return uint2(high, uint(($H(a.y) >> 31u) >> 1u));
    return uint2((a.x >> n) | ((a.y << 1u) << (31u - n)), high);
}""",
}
PAIRS |= {
    f"gust_{sign}_{name}": text.replace("$N", f"gust_{sign}_{name}").replace("$S", sign).replace("$H", high)
    for sign, high in (("i64", "int"), ("u64", "uint"))
    for name, text in _SIGNED.items()
}


def pair_function(primitive: str, of: Scalar) -> str | None:
    return next(
        (name for name in (f"gust_pair_{primitive}", f"gust_{of.name}_{primitive}") if name in PAIRS), None
    )
