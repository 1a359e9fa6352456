"""The swizzles that each size of vector has, for type checkers. `Vector` implements them."""

from typing import TYPE_CHECKING, Any, Generic, TypeVar

S = TypeVar("S")
V2 = TypeVar("V2")
V3 = TypeVar("V3")
V4 = TypeVar("V4")

if TYPE_CHECKING:

    class _One:
        def __get__(self, vector: "Swizzles2[S, Any, Any, Any]", owner: Any, /) -> S: ...
        def __set__(self, vector: "Swizzles2[S, Any, Any, Any]", value: S, /) -> None: ...

    class _Two:
        def __get__(self, vector: "Swizzles2[Any, V2, Any, Any]", owner: Any, /) -> V2: ...
        def __set__(self, vector: "Swizzles2[Any, V2, Any, Any]", value: V2, /) -> None: ...

    class _Three:
        def __get__(self, vector: "Swizzles2[Any, Any, V3, Any]", owner: Any, /) -> V3: ...
        def __set__(self, vector: "Swizzles2[Any, Any, V3, Any]", value: V3, /) -> None: ...

    class _Four:
        def __get__(self, vector: "Swizzles2[Any, Any, Any, V4]", owner: Any, /) -> V4: ...
        def __set__(self, vector: "Swizzles2[Any, Any, Any, V4]", value: V4, /) -> None: ...


# fmt: off
class Swizzles2(Generic[S, V2, V3, V4]):
    __slots__ = ()
    if TYPE_CHECKING:
        x = y = r = g = _One()
        xx = xy = yx = yy = rr = rg = gr = gg = _Two()
        xxx = xxy = xyx = xyy = yxx = yxy = yyx = yyy = rrr = rrg = rgr = rgg = grr = grg = ggr = ggg = _Three()
        xxxx = xxxy = xxyx = xxyy = xyxx = xyxy = xyyx = xyyy = yxxx = yxxy = yxyx = yxyy = yyxx = _Four()
        yyxy = yyyx = yyyy = rrrr = rrrg = rrgr = rrgg = rgrr = rgrg = rggr = rggg = grrr = grrg = _Four()
        grgr = grgg = ggrr = ggrg = gggr = gggg = _Four()


class Swizzles3(Swizzles2[S, V2, V3, V4]):
    __slots__ = ()
    if TYPE_CHECKING:
        z = b = _One()
        xz = yz = zx = zy = zz = rb = gb = br = bg = bb = _Two()
        xxz = xyz = xzx = xzy = xzz = yxz = yyz = yzx = yzy = yzz = zxx = zxy = zxz = zyx = zyy = zyz = _Three()
        zzx = zzy = zzz = rrb = rgb = rbr = rbg = rbb = grb = ggb = gbr = gbg = gbb = brr = brg = brb = _Three()
        bgr = bgg = bgb = bbr = bbg = bbb = _Three()
        xxxz = xxyz = xxzx = xxzy = xxzz = xyxz = xyyz = xyzx = xyzy = xyzz = xzxx = xzxy = xzxz = _Four()
        xzyx = xzyy = xzyz = xzzx = xzzy = xzzz = yxxz = yxyz = yxzx = yxzy = yxzz = yyxz = yyyz = _Four()
        yyzx = yyzy = yyzz = yzxx = yzxy = yzxz = yzyx = yzyy = yzyz = yzzx = yzzy = yzzz = zxxx = _Four()
        zxxy = zxxz = zxyx = zxyy = zxyz = zxzx = zxzy = zxzz = zyxx = zyxy = zyxz = zyyx = zyyy = _Four()
        zyyz = zyzx = zyzy = zyzz = zzxx = zzxy = zzxz = zzyx = zzyy = zzyz = zzzx = zzzy = zzzz = _Four()
        rrrb = rrgb = rrbr = rrbg = rrbb = rgrb = rggb = rgbr = rgbg = rgbb = rbrr = rbrg = rbrb = _Four()
        rbgr = rbgg = rbgb = rbbr = rbbg = rbbb = grrb = grgb = grbr = grbg = grbb = ggrb = gggb = _Four()
        ggbr = ggbg = ggbb = gbrr = gbrg = gbrb = gbgr = gbgg = gbgb = gbbr = gbbg = gbbb = brrr = _Four()
        brrg = brrb = brgr = brgg = brgb = brbr = brbg = brbb = bgrr = bgrg = bgrb = bggr = bggg = _Four()
        bggb = bgbr = bgbg = bgbb = bbrr = bbrg = bbrb = bbgr = bbgg = bbgb = bbbr = bbbg = bbbb = _Four()


class Swizzles4(Swizzles3[S, V2, V3, V4]):
    __slots__ = ()
    if TYPE_CHECKING:
        w = a = _One()
        xw = yw = zw = wx = wy = wz = ww = ra = ga = ba = ar = ag = ab = aa = _Two()
        xxw = xyw = xzw = xwx = xwy = xwz = xww = yxw = yyw = yzw = ywx = ywy = ywz = yww = zxw = zyw = _Three()
        zzw = zwx = zwy = zwz = zww = wxx = wxy = wxz = wxw = wyx = wyy = wyz = wyw = wzx = wzy = wzz = _Three()
        wzw = wwx = wwy = wwz = www = rra = rga = rba = rar = rag = rab = raa = gra = gga = gba = gar = _Three()
        gag = gab = gaa = bra = bga = bba = bar = bag = bab = baa = arr = arg = arb = ara = agr = agg = _Three()
        agb = aga = abr = abg = abb = aba = aar = aag = aab = aaa = _Three()
        xxxw = xxyw = xxzw = xxwx = xxwy = xxwz = xxww = xyxw = xyyw = xyzw = xywx = xywy = xywz = _Four()
        xyww = xzxw = xzyw = xzzw = xzwx = xzwy = xzwz = xzww = xwxx = xwxy = xwxz = xwxw = xwyx = _Four()
        xwyy = xwyz = xwyw = xwzx = xwzy = xwzz = xwzw = xwwx = xwwy = xwwz = xwww = yxxw = yxyw = _Four()
        yxzw = yxwx = yxwy = yxwz = yxww = yyxw = yyyw = yyzw = yywx = yywy = yywz = yyww = yzxw = _Four()
        yzyw = yzzw = yzwx = yzwy = yzwz = yzww = ywxx = ywxy = ywxz = ywxw = ywyx = ywyy = ywyz = _Four()
        ywyw = ywzx = ywzy = ywzz = ywzw = ywwx = ywwy = ywwz = ywww = zxxw = zxyw = zxzw = zxwx = _Four()
        zxwy = zxwz = zxww = zyxw = zyyw = zyzw = zywx = zywy = zywz = zyww = zzxw = zzyw = zzzw = _Four()
        zzwx = zzwy = zzwz = zzww = zwxx = zwxy = zwxz = zwxw = zwyx = zwyy = zwyz = zwyw = zwzx = _Four()
        zwzy = zwzz = zwzw = zwwx = zwwy = zwwz = zwww = wxxx = wxxy = wxxz = wxxw = wxyx = wxyy = _Four()
        wxyz = wxyw = wxzx = wxzy = wxzz = wxzw = wxwx = wxwy = wxwz = wxww = wyxx = wyxy = wyxz = _Four()
        wyxw = wyyx = wyyy = wyyz = wyyw = wyzx = wyzy = wyzz = wyzw = wywx = wywy = wywz = wyww = _Four()
        wzxx = wzxy = wzxz = wzxw = wzyx = wzyy = wzyz = wzyw = wzzx = wzzy = wzzz = wzzw = wzwx = _Four()
        wzwy = wzwz = wzww = wwxx = wwxy = wwxz = wwxw = wwyx = wwyy = wwyz = wwyw = wwzx = wwzy = _Four()
        wwzz = wwzw = wwwx = wwwy = wwwz = wwww = rrra = rrga = rrba = rrar = rrag = rrab = rraa = _Four()
        rgra = rgga = rgba = rgar = rgag = rgab = rgaa = rbra = rbga = rbba = rbar = rbag = rbab = _Four()
        rbaa = rarr = rarg = rarb = rara = ragr = ragg = ragb = raga = rabr = rabg = rabb = raba = _Four()
        raar = raag = raab = raaa = grra = grga = grba = grar = grag = grab = graa = ggra = ggga = _Four()
        ggba = ggar = ggag = ggab = ggaa = gbra = gbga = gbba = gbar = gbag = gbab = gbaa = garr = _Four()
        garg = garb = gara = gagr = gagg = gagb = gaga = gabr = gabg = gabb = gaba = gaar = gaag = _Four()
        gaab = gaaa = brra = brga = brba = brar = brag = brab = braa = bgra = bgga = bgba = bgar = _Four()
        bgag = bgab = bgaa = bbra = bbga = bbba = bbar = bbag = bbab = bbaa = barr = barg = barb = _Four()
        bara = bagr = bagg = bagb = baga = babr = babg = babb = baba = baar = baag = baab = baaa = _Four()
        arrr = arrg = arrb = arra = argr = argg = argb = arga = arbr = arbg = arbb = arba = arar = _Four()
        arag = arab = araa = agrr = agrg = agrb = agra = aggr = aggg = aggb = agga = agbr = agbg = _Four()
        agbb = agba = agar = agag = agab = agaa = abrr = abrg = abrb = abra = abgr = abgg = abgb = _Four()
        abga = abbr = abbg = abbb = abba = abar = abag = abab = abaa = aarr = aarg = aarb = aara = _Four()
        aagr = aagg = aagb = aaga = aabr = aabg = aabb = aaba = aaar = aaag = aaab = aaaa = _Four()
# fmt: on
