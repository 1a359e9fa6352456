"""Each spelling on vectors and matrices of both widths and on rows of arrays, against NumPy and SciPy."""

import warnings
from functools import cache

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation, Slerp

import gust

HEADER = "import gust\nimport numpy as np\nimport scipy.linalg\nfrom gust import *\n"
RANDOM = np.random.default_rng(3)
# u and v have three components, s and t two, and q and r four. m and n are 3 by 3, and w is 3 by 2.
SHAPES = {"u": 3, "v": 3, "s": 2, "t": 2, "q": 4, "r": 4, "m": (3, 3), "n": (3, 3), "w": (3, 2)}
OPERANDS = {name: RANDOM.normal(size=shape) for name, shape in SHAPES.items()}
OPERANDS["m"] += 3 * np.eye(3)

# These mean the same on arrays in NumPy itself.
NUMPYS = {
    "products": """
        np.outer(u, v); np.outer(u, s); np.trace(m); m.trace(); np.cross(u, v); u.dot(v)
        m.dot(u); m @ n.T; u @ m; np.dot(m, u); np.inner(u, v); np.tensordot(m, n); np.multiply(m, n)
        m.transpose(); w.T @ w; m @ w; w @ s; w.T @ u; (m + n) / 3 - 0.1 * m; -m; u * 0.1 + v / 3; u**2
        u // 0.3; u % v; np.linalg.det(m); np.linalg.det(w.T @ w); np.linalg.det([[u[0], u[1]], [v[0], v[1]]])
        np.linalg.det(np.eye(4) + np.outer(q, r)); np.linalg.norm(u); np.linalg.norm(m); np.linalg.norm(u, 1)
        np.linalg.norm(m, "fro"); np.linalg.norm(m, 1); np.linalg.norm(m, np.inf); np.linalg.norm(m, axis=0)
    """,
    "shapes": """
        np.eye(3) * u[0] + m; np.identity(2) @ s; np.eye(2, 3, 1) @ u; np.zeros((3, 3)) + u; np.diag(u)
        np.diag(m); np.array([[s[0], s[1]], [t[1], 2]]).T; np.array([u, v]); np.column_stack((u, v, u - v))
        np.vstack((m, u)); np.stack([s, t], axis=1); np.hstack((u, 1)); np.concatenate((s, u))
        np.append(u, 1.0); np.ones_like(u); m.reshape(9); m.T.flatten(); q.reshape(2, 2) @ s
        w.reshape((2, -1)).T; np.asarray(u) * m; m.diagonal(); u[:2]; q[1:]; q[::-1]; q[-1:]; m[:, 1]
        m[:2, :2] @ s; m[1:]; m[0, 1:] @ s; u[:, None] * s; m.shape[1] + u.size
    """,
    "elements": """
        u > 0; 0 >= u; u < v; m > n; np.equal(u, u * (v > 0)); u == u[1]; m != m[0, 1]; (u > -1) & ~(v > 0)
        any(u > 5); all(abs(u) >= 0); (m > 0).any(); np.all(u < v); np.isnan(u); np.isfinite(m).all(); abs(m)
        np.abs(u); np.where(u > 0, u, 0); np.where(m > n, m, n); np.where(u[0] > 0, m, n); np.maximum(m, 0.1)
        np.sqrt(abs(m)); np.sign(u); np.clip(u, -0.1, 0.3); np.floor(u * 3); u.sum(); np.sum(m, axis=0)
        np.max(abs(u)); u.prod(); m.min(); v.argmax(); sum(u); max(u); (u * 10).astype(int)
    """,
    "decompositions": """
        np.linalg.solve(m, u); np.linalg.solve(m, w); np.linalg.svd(w, compute_uv=False)
        np.linalg.eigvalsh(m, "U"); scipy.linalg.polar(w, "left")[1]
        abs(np.linalg.svd(w, full_matrices=False).U); np.linalg.norm(w, 2); np.linalg.inv(m)
    """,
}
# GUST's own spellings, with NumPy's or SciPy's.
OURS = {
    "functions": {
        "outer(u, v)": "np.outer(u, v)",
        "trace(m)": "np.trace(m)",
        "diag(u) @ diag(m)": "u * np.diag(m)",
        "cross(s, t)": "s[0] * t[1] - s[1] * t[0]",
        "cross(u, v)": "np.cross(u, v)",
        "dot(u, v) + length(u) + distance(s, t)": "u @ v + np.linalg.norm(u) + np.linalg.norm(s - t)",
        "length(m)": "np.linalg.norm(m)",
        "reflect(u, normalize(v))": "u - 2 * (u @ v) / (v @ v) * v",
        "determinant(m) * transpose(m)": "np.linalg.det(m) * m.T",
        "where(u > v, u, 0.1)": "np.where(u > v, u, 0.1)",
        "where(u[0] > v[0], 0.1, u)": "np.where(u[0] > v[0], 0.1, u)",
        "where(m > 0, 2, n) @ u": "np.where(m > 0, 2, n) @ u",
        "solve(m[:2, :2], s)": "np.linalg.solve(m[:2, :2], s)",
        "eigh(m[:2, :2])[0]": "np.linalg.eigvalsh(m[:2, :2])",
        "svd(m[1:, 1:])[1]": "np.linalg.svdvals(m[1:, 1:])",
    },
    "quaternions": {
        "quat_to_matrix(q)": "turn(q).as_matrix()",
        "quat_to_matrix(quat_multiply(q, r))": "(turn(q) * turn(r)).as_matrix()",
        "quat_rotate(quat_conjugate(q), u)": "turn(q).inv().apply(u)",
        "quat_from_axis_angle(u, 0.7)": "Rotation.from_rotvec(0.7 * u / np.linalg.norm(u)).as_quat()",
        "quat_from_rotvec(u)": "Rotation.from_rotvec(u).as_quat()",
        "quat_from_rotvec(0 * u)": "[0, 0, 0, 1]",
        "quat_to_rotvec(q) + quat_to_rotvec(-r)": "turn(q).as_rotvec() + turn(r).as_rotvec()",
        "quat_from_matrix(quat_to_matrix(q))": "turn(q).as_quat(canonical=True)",
        "quat_to_matrix(quat_slerp(q, r, 0.3))": "Slerp([0, 1], turn([q, r]))(0.3).as_matrix()",
        "quat_slerp(q, q, 0.3)": "q",
    },
}
GROUPS = {
    group: {each.strip(): each.strip() for each in text.strip().replace("\n", ";").split(";")}
    for group, text in NUMPYS.items()
} | OURS
KINDS = {"Vec": np.float32, "DVec": np.float64, "rows": np.float64}


def annotation(kind, name):
    shape = OPERANDS[name].shape
    return f"{kind if len(shape) == 1 else kind[:-3] + 'Mat'}{shape[0]}"


def program(kind, expressions):
    """A loop in which each operand is a row of an array, or has been made a vector or a matrix."""
    lines = [f"def run({', '.join(f'all_{name}' for name in SHAPES)}, out):", " @gust.par_for(1)", " def _(i):"]
    for name in SHAPES:
        is_row = kind == "rows" or name == "w"
        lines.append(f"  {name} = {'' if is_row else annotation(kind, name)}(all_{name}[i])")
    for at, expression in enumerate(expressions):
        lines += [f"  x{at} = np.append({expression}, 0)", f"  out[{at}, : len(x{at})] = x{at}"]
    return HEADER + "\n".join(lines) + "\n"


def run(kind, expressions):
    out = np.zeros((len(expressions), 16), KINDS[kind])
    operands = (each[None].astype(out.dtype) for each in OPERANDS.values())
    gust.from_source(program(kind, expressions)).run(*operands, out)
    return out


@cache
def expected(reference):
    scope = {"np": np, "scipy": scipy, "turn": Rotation.from_quat, "Rotation": Rotation, "Slerp": Slerp}
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # The cross product in 2D
        return np.ravel(eval(reference, scope | OPERANDS)).astype(np.float64)


def check(kind, actual, reference):
    tolerance = 200 * np.finfo(KINDS[kind]).eps
    assert_allclose(actual, expected(reference), rtol=tolerance, atol=tolerance, err_msg=reference)


def marks(group, kind):
    if group == "quaternions":  # A software adapter takes seconds to compile each sine of an f64.
        return {
            "Vec": [pytest.mark.slow],
            "DVec": [pytest.mark.slow],
            "rows": [pytest.mark.only_on("cpu", "twin")],
        }[kind]
    return [] if kind == "DVec" else [pytest.mark.slow]


@pytest.mark.parametrize(
    ("group", "kind"),
    [pytest.param(group, kind, marks=marks(group, kind)) for group in GROUPS for kind in KINDS],
)
def test_a_kernel_agrees_with_numpy(device, group, kind):
    for row, reference in zip(run(kind, GROUPS[group]), GROUPS[group].values(), strict=True):
        count = len(expected(reference))
        check(kind, row[:count], reference)
        assert not row[count:].any(), reference


@pytest.mark.filterwarnings("ignore:Arrays of 2-dimensional vectors")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("group", GROUPS)
def test_the_host_agrees_with_numpy(group, kind):
    scope = {}
    exec(HEADER, scope)
    for name, value in OPERANDS.items():
        scope[name] = value if kind == "rows" or name == "w" else getattr(gust, annotation(kind, name))(value)
    for expression, reference in GROUPS[group].items():
        check(kind, np.ravel(eval(expression, scope)).astype(np.float64), reference)


def test_the_cross_product_in_the_plane_is_a_number(device):
    """NumPy 2.5 no longer has it, and programs still do."""
    s, t, out = np.array([[1.0, 2.0]]), np.array([[0.1, 7.0]]), np.zeros(1)

    @gust.par_for(1)
    def _(i):
        out[i] = np.cross(s[i], t[i])

    assert out[0] == pytest.approx(1 * 7 - 2 * 0.1, 1e-15)
