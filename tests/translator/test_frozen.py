"""The translator's own records behave as frozen dataclasses do."""

import dataclasses
import pickle

import pytest

from gust_macros.declarations import Builtin
from gust_macros.types import F32, I32, Array, Matrix, Vector


def test_values_are_equal_by_their_class_and_the_fields_that_compare():
    assert {Array(F32, 2): "found"}[Array(count=2, element=F32)] == "found"
    assert Array(F32, 2) not in (Array(F32, 3), Matrix(F32, 2), Vector(F32, 2), (F32, 2))
    assert dataclasses.replace(I32, enum=int) == I32
    assert pickle.loads(pickle.dumps(Vector(F32, 3))) == Vector(F32, 3)


def test_a_declaration_has_defaults_equals_only_itself_and_cannot_change():
    builtin = Builtin("f", (), slang="g")
    assert repr(builtin) == "Builtin(name='f', bodies=(), elementwise=True, host=None, slang='g')"
    assert builtin != Builtin("f", (), slang="g")
    with pytest.raises(dataclasses.FrozenInstanceError, match="name"):
        builtin.name = "h"
