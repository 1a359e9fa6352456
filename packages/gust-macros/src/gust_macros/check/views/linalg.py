"""`np.linalg` and `scipy.linalg`, on small matrices. They give arrays, as they do in Python."""

from functools import partial

from gust_macros.check.builtins import call_on_anything
from gust_macros.check.calls import form, numpy_form, numpy_function
from gust_macros.check.conversions import constant_int, parts_of
from gust_macros.check.frame import Frame
from gust_macros.check.routines import on_arrays
from gust_macros.check.small import narrowed_for, packed
from gust_macros.check.values import Static, Value, describe
from gust_macros.check.views.elementwise import is_array, needed_view
from gust_macros.check.views.slicing import transposed
from gust_macros.declarations import Builtin, Form
from gust_macros.diagnostics import Code, Refusal
from gust_macros.tree import Construct, Expr
from gust_macros.types import Field, Tuple

_TRUE, _FALSE = Static(True), Static(False)
_LOWER, _RIGHT = Static("L"), Static("right")


def _run(name: str, routine: str, frame: Frame, a: Value, *others: Value) -> Expr:
    return on_arrays(frame, frame.program.library.routines[routine], [a, *others], name)


def _named(frame: Frame, result: Expr, title: str, *names: str) -> Expr:
    """A tuple whose items have names too, like NumPy's."""
    parts = parts_of(frame, result)
    fields = tuple(Field(name, part.type) for name, part in zip(names, parts, strict=True))
    return Construct(Tuple(f"{title}[{', '.join(str(part.type) for part in parts)}]", fields), tuple(parts))


def _is_first(value: Value, name: str, first: str, second: str) -> bool:
    if not isinstance(value, Static) or not isinstance(value.value, str) or value.value not in (first, second):
        cause = f'`{name}` is "{first}" or "{second}", not {describe(value)}'
        raise Refusal(Code.ARGUMENTS, cause, "write one of those")
    return value.value == first


@numpy_form("linalg.svd", "scipy.linalg.svd")
def _svd(frame: Frame, a: Value, full_matrices: Value = _TRUE, compute_uv: Value = _TRUE) -> Value:
    if not constant_int(compute_uv, "`compute_uv`"):
        return _run("svd", "singular_values", frame, a)
    routine = "svd" if constant_int(full_matrices, "`full_matrices`") else "reduced_svd"
    return _named(frame, _run("svd", routine, frame, a), "SVDResult", "U", "S", "Vh")


def _triangle(frame: Frame, a: Value, which: Value) -> Value:
    return a if _is_first(which, "UPLO", "L", "U") else transposed(needed_view(frame, a, "`eigh`"))


@numpy_form("linalg.eigh")
def _eigh(frame: Frame, a: Value, UPLO: Value = _LOWER) -> Value:
    result = _run("eigh", "eigh", frame, _triangle(frame, a, UPLO))
    return _named(frame, result, "EighResult", "eigenvalues", "eigenvectors")


@numpy_form("linalg.eigvalsh")
def _eigvalsh(frame: Frame, a: Value, UPLO: Value = _LOWER) -> Value:
    return _run("eigvalsh", "eigenvalues", frame, _triangle(frame, a, UPLO))


@numpy_form("scipy.linalg.polar")
def _polar(frame: Frame, a: Value, side: Value = _RIGHT) -> Value:
    return _run("polar", "polar" if _is_first(side, "side", "right", "left") else "left_polar", frame, a)


@numpy_form("linalg.solve", "scipy.linalg.solve")
def _solve(frame: Frame, a: Value, b: Value) -> Value:
    return _run("solve", "solve", frame, a, b)


def _of_one(name: str, routine: str, frame: Frame, a: Value) -> Value:
    return _run(name, routine, frame, a)


for _name, _routine in {
    "linalg.svdvals": "singular_values",
    "linalg.cholesky": "cholesky",
    "scipy.linalg.svdvals": "singular_values",
    "scipy.linalg.eigh": "eigh",
    "scipy.linalg.eigvalsh": "eigenvalues",
    "scipy.linalg.det": "determinant",
    "scipy.linalg.inv": "inverse",
}.items():
    numpy_form(_name)(partial(_of_one, _name.rpartition(".")[2], _routine))


@form(Form("where"))
def _where(frame: Frame, condition: Value, a: Value, b: Value, /) -> Value:
    where = frame.program.library.aliases[numpy_function("where")]
    assert isinstance(where, Builtin)
    _, a, b = narrowed_for([condition, a, b])
    result = call_on_anything(frame, where, [condition, a, b], {})
    return result if is_array(a) or is_array(b) else packed(frame, result)
