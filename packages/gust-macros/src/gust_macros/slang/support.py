"""Functions that emitted code calls where Slang's own operation is wrong, or is refused on constants.

`$T` stands for a scalar type. A name that ends in `/f64` is the form for that type.
A shader holds only the ones that it uses.
"""

SUPPORT = {
    # A driver cannot know that this is zero: an extent is below 2^31.
    "gust_zero": """
uint gust_zero() { return asuint(gust_block.extent_x) >> 31; }""",
    "gust_fast_path": """
bool gust_fast_path(bool applies) { return false; }""",
    "gust_keep": """
float gust_keep(float x) { return asfloat(asuint(x) ^ gust_zero()); }""",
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
    // The reciprocal of a huge divisor would be flushed to zero.
    $T scale = abs(b) > 8.5e37f ? 0.25f : 1.0f;
    a *= scale;
    b *= scale;
    $T rough = a / b;
    $T better = fma(fma(-b, rough, a), 1.0f / b, rough);
    return fused && abs(better) < 3.0e38f && rough != 0.0f ? better : rough;
}""",
    # WGSL refuses a constant divisor of zero, the root of a negative constant and a constant
    # overflow, even in dead code.
    "gust_quotient": """
$T gust_quotient($T a, $T b) { return a / b; }""",
    "gust_remainder": """
$T gust_remainder($T a, $T b) { return a % b; }""",
    "gust_sqrt": """
$T gust_sqrt($T x) { return sqrt(x); }""",
    "gust_fma": """
$T gust_fma($T a, $T b, $T c) { return fma(a, b, c); }""",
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
    "gust_to_int/f64": """
int gust_to_int(double x)
{
    return x >= 2147483647.0l ? 2147483647 : (x < 2147483647.0l ? int(max(x, -2147483648.0l)) : 0);
}""",
    "gust_keep/f16": """
half gust_keep(half x) { return half(asfloat(asuint(float(x)) ^ gust_zero())); }""",
    "gust_keep/f64": """
double gust_keep(double x) { return bit_cast<double>(bit_cast<uint64_t>(x) ^ uint64_t(gust_zero())); }""",
    # NVIDIA's driver takes `abs(x) < 0` to be false, though the least integer is its own magnitude.
    "gust_abs": """
int gust_abs(int x) { return int(min(uint(x), 0u - uint(x))); }""",
    "gust_abs/i64": """
int64_t gust_abs(int64_t x) { return int64_t(min(uint64_t(x), uint64_t(0) - uint64_t(x))); }""",
    # lavapipe folds a division by a constant zero to anything.
    "gust_divide/f64": """
double gust_divide(double a, double b) { return a / gust_keep(b); }""",
    # On a processor without AVX-512, lavapipe's `trunc` and `round` leave a large f64 as it is.
    "gust_trunc": """
double gust_trunc(double x) { return x < 0.0l ? ceil(x) : floor(x); }""",
    "gust_round_even": """
double gust_round_even(double x)
{
    double size = abs(x), below = floor(size), rest = size - below;
    bool odd = floor(0.5l * below) < 0.5l * below;
    double nearest = rest > 0.5l || (rest >= 0.5l && odd) ? below + 1.0l : below;
    return bit_cast<double>(bit_cast<uint64_t>(nearest) | (bit_cast<uint64_t>(x) & gust_u64(0u, 0x80000000u)));
}""",
    # An f32 quotient has more than twice the bits, so rounding it again is exact.
    "gust_divide/f16": """
half gust_divide(half a, half b) { return half(float(a) / asfloat(asuint(float(b)) ^ gust_zero())); }""",
    # Slang's own `f16tof32` and `f32tof16` use 16-bit integers in SPIR-V, which naga has not.
    "gust_f16": """
half gust_f16(uint word)
{
    uint size = word & 0x7fffu;
    uint bits = (size << 13u) + (size >= 0x7c00u ? 0x70000000u : 0x38000000u);
    bits = size < 0x400u ? asuint(float(size) * 5.9604644775390625e-08f) : bits;
    return half(asfloat(bits | ((word & 0x8000u) << 16u)));
}""",
    "gust_f16_word": """
uint gust_f16_word(float x)
{
    uint size = asuint(x) & 0x7fffffffu;
    uint word = size >= 0x7f800000u ? (size >> 13u) & 0x7fffu : (size - 0x38000000u) >> 13u;
    return (size < 0x38800000u ? uint(abs(x) * 16777216.0f) : word) | ((asuint(x) >> 16u) & 0x8000u);
}""",
    # naga cannot read what `asdouble` becomes. A device with f64 has 64-bit integers too.
    "gust_f64": """
double gust_f64(uint low, uint high) { return bit_cast<double>(gust_u64(low, high)); }""",
    "gust_u64": """
uint64_t gust_u64(uint low, uint high) { return uint64_t(low | gust_zero()) | (uint64_t(high) << 32u); }""",
    "gust_i64": """
int64_t gust_i64(uint low, uint high) { return int64_t(gust_u64(low, high)); }""",
    **{
        f"gust_{name}_of_pair": f"{spelling} gust_{name}_of_pair(uint2 a) {{ return gust_{name}(a.x, a.y); }}"
        for name, spelling in (("f64", "double"), ("i64", "int64_t"), ("u64", "uint64_t"))
    },
    "gust_f64_words": """
uint2 gust_f64_words(double x) { return gust_u64_words(bit_cast<uint64_t>(x)); }""",
    "gust_u64_words": """
uint2 gust_u64_words(uint64_t x) { return uint2(uint(x), uint(x >> 32u)); }""",
    # lavapipe gives a wrong order to a 64-bit constant and an `int` that it can see was widened.
    "gust_widen": """
int64_t gust_widen(int x) { return int64_t(x) ^ int64_t(uint64_t(gust_zero())); }""",
    # naga cannot narrow a constant.
    "gust_narrow": """
uint gust_narrow($T x) { return uint(x); }""",
    # naga wants an unsigned lane, and Slang gives it a signed one.
    "gust_shuffle": """
$T gust_shuffle($T value, int lane)
{
    __target_switch
    {
    case wgsl: __intrinsic_asm "subgroupShuffle($0, u32($1))";
    default: return WaveReadLaneAt(value, lane);
    }
}""",
    # Slang's WGSL works out an index where the element is used, which may be after its operands have changed.
    # It takes this function to have an effect, and so gives the result a variable.
    "gust_at": """
uint gust_at(uint index)
{
    __target_switch
    {
    case wgsl: __intrinsic_asm "$0";
    default: return index;
    }
}""",
    "gust_clamp_index": """
uint gust_clamp_index(uint index, uint count) { return min(index, count - 1u); }""",
    "gust_pick": """
$T gust_pick($T4 v, uint k) { return select(k < 2u, select(k == 0u, v.x, v.y), select(k == 2u, v.z, v.w)); }""",
    "gust_packed": """
struct gust_packed_$T { $T v[3]; };""",
    "gust_unpack": """
$T3 gust_unpack(gust_packed_$T p) { return $T3(p.v[0], p.v[1], p.v[2]); }""",
    "gust_pack": """
gust_packed_$T gust_pack($T3 v) { gust_packed_$T p; p.v[0] = v.x; p.v[1] = v.y; p.v[2] = v.z; return p; }""",
}

# These take the place of their namesakes where the compiler assumes that floats are finite.
UNDER_FAST_MATHS = {
    # No bit of this is known, so a test of a float's exponent cannot see through it either.
    "gust_zero": """
uint gust_zero() { return asuint(gust_block.extent_x >> 31); }""",
    "gust_float": """
float gust_float(uint bits) { return asfloat(bits ^ gust_zero()); }""",
    "gust_size_bits": """
uint gust_size_bits(float x) { return (asuint(x) ^ gust_zero()) & 0x7fffffffu; }""",
    "gust_divide": SUPPORT["gust_divide"]
    .replace("rough = a / b", "rough = gust_keep(a / b)")
    .replace("abs(better) < 3.0e38f", "gust_size_bits(better) < 0x7f61b1e6u"),
    "gust_ordered": """
bool gust_ordered(float a, float b) { return max(gust_size_bits(a), gust_size_bits(b)) <= 0x7f800000u; }""",
}
