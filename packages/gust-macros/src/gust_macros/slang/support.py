"""Functions that emitted code calls where Slang's own operation is wrong, or is refused on constants.

`$T` stands for a scalar type. A shader holds only the ones that it uses.
"""

SUPPORT = {
    # A driver cannot know that this is zero: an extent is below 2^31.
    "gust_zero": """
uint gust_zero() { return asuint(gust_block.extent_x) >> 31; }""",
    "gust_keep": """
$T gust_keep($T x) { return asfloat(asuint(x) ^ gust_zero()); }""",
    # WGSL refuses an infinite or NaN constant, and compilers flush a denormal one.
    "gust_float": """
float gust_float(uint bits) { return asfloat(bits | gust_zero()); }""",
    # Hardware divides as a * (1 / b), so that even x / x can miss 1. One Newton step on the exact residual
    # rounds it properly. Where fma is not fused the residual is noise, and those devices divide exactly.
    "gust_divide": """
$T gust_divide($T a, $T b)
{
    float probe = gust_float(0x3f800800u);
    bool fused = fma(probe, probe, -1.00048828125f) != 0.0f;
    $T rough = a / b;
    $T better = fma(fma(-b, rough, a), 1.0f / b, rough);
    return fused && abs(better) < 3.0e38f && rough != 0.0f ? better : rough;
}""",
    # WGSL refuses a constant divisor of zero and the root of a negative constant, even in dead code.
    "gust_quotient": """
$T gust_quotient($T a, $T b) { return a / b; }""",
    "gust_remainder": """
$T gust_remainder($T a, $T b) { return a % b; }""",
    "gust_sqrt": """
$T gust_sqrt($T x) { return sqrt(x); }""",
    "gust_rsqrt": """
$T gust_rsqrt($T x) { return rsqrt(x); }""",
    # `!=` is false for NaN on the way through wgpu.
    "gust_differ": """
bool gust_differ($T a, $T b) { return !(a <= b && a >= b); }""",
    "gust_leading_zeros": """
uint gust_leading_zeros(uint x) { return 31u - firstbithigh(x); }""",
    # WGSL saturates at the nearest float below the bound, and leaves NaN open.
    "gust_to_int": """
int gust_to_int($T x) { return x >= 2147483648.0f ? 2147483647 : (x < 2147483648.0f ? int(x) : 0); }""",
    "gust_to_uint": """
uint gust_to_uint($T x) { return x >= 4294967296.0f ? 4294967295u : (x > 0.0f ? uint(x) : 0u); }""",
    "gust_clamp_index": """
uint gust_clamp_index(uint index, uint count) { return min(index, count - 1u); }""",
    "gust_packed": """
struct gust_packed_$T { $T v[3]; };""",
    "gust_unpack": """
$T3 gust_unpack(gust_packed_$T p) { return $T3(p.v[0], p.v[1], p.v[2]); }""",
    "gust_pack": """
gust_packed_$T gust_pack($T3 v) { gust_packed_$T p; p.v[0] = v.x; p.v[1] = v.y; p.v[2] = v.z; return p; }""",
}
