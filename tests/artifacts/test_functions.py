"""A recording serves plain functions and records, whatever their numbers are, until their text changes."""

import pytest
from tests.cli.user import HEADER, User

pytestmark = [pytest.mark.gpu, pytest.mark.slow]

PROGRAM = """
    import sys, typing

    class Line(typing.NamedTuple):
        values: np.ndarray
        gain: float

        def scaled(self):
            for value in self.values:
                yield value * self.gain

    def twice(x):
        return 2 * x

    @gust.kernel
    def total(id: Id, line, f, out):
        out[id.x] = f(sum(line.scaled()))

    def loop(line, out):
        @gust.par_for(1)
        def _(i):
            out[i] += twice(max(line.scaled()))

    if __name__ == "__main__":
        gain = float(sys.argv[-1]) if sys.argv[-1].isdigit() else 1.0
        line, out = Line(np.arange(2 + gain, dtype=np.float32), gain), np.zeros(1, np.float32)
        total.dispatch(1, line, lambda x: twice(x) + gain, out)
        loop(line, out)
        print(out)
"""


def test_a_recording_serves_other_values_and_no_other_text(tmp_path):
    user = User(tmp_path)
    user.write("app.py", PROGRAM, HEADER)
    user.gust("build", "app.py", "--record")
    assert user.strictly("app.py", 2).stdout == "[38.]\n"
    user.edit("app.py", "2 * x", "3 * x")
    assert "ArtifactError" in user.strictly("app.py", 2, status=1).stderr
