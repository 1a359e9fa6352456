"""Structs, results and local arrays on the host."""

import dataclasses
import pickle

import pytest

import gust
from gust import Err, Ok, Vec2, f32, i32


@gust.struct
class Particle:
    mass: f32
    velocity: Vec2 = Vec2(1.0, 0.0)

    @property
    def momentum(self) -> Vec2:
        return self.velocity * self.mass

    def stop(self) -> None:
        self.velocity.x = 0.0


@gust.struct
class Pair:
    first: Particle = Particle(1.0)
    count: i32 = 2


def test_a_struct_is_a_dataclass_with_its_methods():
    assert [field.name for field in dataclasses.fields(Particle)] == ["mass", "velocity"]
    assert Particle(mass=3.0).momentum == Vec2(3.0, 0.0)


def test_each_instance_has_its_own_copy_of_a_default():
    a, b = Pair(), Pair()
    a.first.stop()
    assert (a.first.velocity.x, b.first.velocity.x, Pair().first.velocity.x) == (0, 1, 1)


def test_structs_compare_by_value_and_pickle():
    assert pickle.loads(pickle.dumps(Pair(count=5))) == Pair(count=5) != Pair()


def test_struct_goes_only_on_a_class():
    with pytest.raises(TypeError, match="goes on a class"):
        gust.struct(lambda: None)


def test_a_result_says_which_it_is():
    assert (Ok(1).is_ok(), Ok(1).is_err(), Err(1).is_ok(), Err(1).is_err()) == (True, False, False, True)
    assert (Ok(1).value, Ok(1).unwrap(), Ok(1).unwrap_or(5)) == (1, 1, 1)
    assert (Err(2).error, Err(2).unwrap_or(5)) == (2, 5)
    assert Ok(1) == Ok(1) != Err(1)


@pytest.mark.parametrize("take", [lambda: Err(2).unwrap(), lambda: Err(2).value, lambda: Ok(2).error])
def test_the_missing_side_of_a_result_raises(take):
    with pytest.raises(ValueError, match=r"\(2\) has no"):
        take()


def test_results_match():
    def signed(result):
        match result:
            case Ok(value):
                return value
            case Err(error):
                return -error

    assert (signed(Ok(1)), signed(Err(2))) == (1, -2)


def test_a_local_array_starts_at_zero_and_shares_no_item():
    particles = gust.local_array(Particle, 2)
    copy = particles.copy()
    particles[0].velocity.y = 4.0
    assert particles == [Particle(0.0, Vec2(0, 4)), Particle(0.0, Vec2())]
    assert copy == [Particle(0.0, Vec2())] * 2


def test_a_local_array_is_never_empty():
    with pytest.raises(ValueError, match="at least one"):
        gust.local_array(f32, 0)
