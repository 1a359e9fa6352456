"""Each stage has its own element type, so a type checker and GUST both refuse buffers in the wrong order."""

from enum import IntEnum

import numpy as np

import gust
from gust import GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, f32, i32, u32


class Level(IntEnum):
    COLD = 0
    NORMAL = 1
    HOT = 2


@gust.struct
class Reading:
    sensor: u32
    counts: i32


@gust.struct
class Calibration:
    scale: f32
    offset: f32

    def apply(self, counts: i32) -> f32:
        return counts * self.scale + self.offset


@gust.struct
class Sample:
    sensor: u32
    celsius: f32


@gust.struct
class Verdict:
    sensor: u32
    level: Level
    excess: f32


@gust.gpu
def level_of(celsius: f32, low: f32, high: f32) -> Level:
    if low <= celsius <= high:
        return Level.NORMAL
    return Level.COLD if celsius < low else Level.HOT


@gust.kernel
def calibrate(
    id: SV_DispatchThreadID,
    calibration: Calibration,
    readings: StructuredBuffer[Reading],
    samples: RWStructuredBuffer[Sample],
) -> None:
    reading = readings[id.x]
    samples[id.x] = Sample(reading.sensor, calibration.apply(reading.counts))


@gust.kernel
def classify(
    id: SV_DispatchThreadID,
    samples: StructuredBuffer[Sample],
    verdicts: RWStructuredBuffer[Verdict],
    low: f32 = 5.0,
    high: f32 = 60.0,
) -> None:
    sample = samples[id.x]
    level = level_of(sample.celsius, low, high)
    match level:
        case Level.COLD:
            excess = low - sample.celsius
        case Level.HOT:
            excess = sample.celsius - high
        case _:
            excess = 0.0
    verdicts[id.x] = Verdict(sample.sensor, level, excess)


def main(n: int = 100_000) -> None:
    readings = np.zeros(n, gust.dtype(Reading))
    readings["sensor"] = np.arange(n)
    readings["counts"] = np.random.default_rng(0).integers(0, 1024, n)
    samples, verdicts = GpuVec.empty(n, Sample), GpuVec.empty(n, Verdict)

    calibrate.dispatch(n, Calibration(scale=0.125, offset=-20.0), readings, samples)
    classify.dispatch(n, samples, verdicts, high=80.0)
    found = verdicts.to_numpy()

    celsius = readings["counts"] * 0.125 - 20
    np.testing.assert_array_equal(found["sensor"], np.arange(n))
    np.testing.assert_array_equal(found["level"], np.select([celsius < 5, celsius > 80], [0, 2], 1))
    np.testing.assert_allclose(found["excess"], np.abs(celsius - celsius.clip(5, 80)))
    print(f"typed_pipeline: {n} verdicts on {gust.default_device().name} match NumPy")


if __name__ == "__main__":
    main()
