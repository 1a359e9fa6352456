"""A graph: checked once, and replayed with new data and new scalars while the samples stay on the device."""

import numpy as np

import gust
from gust import GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, f32

WINDOW = 16


@gust.kernel(independent=("weights",))
def transform(
    id: SV_DispatchThreadID,
    samples: StructuredBuffer[f32],
    weights: StructuredBuffer[f32],
    bias: f32,
    shaped: RWStructuredBuffer[f32],
) -> None:
    shaped[id.x] = samples[id.x] * weights[id.x % len(weights)] + bias


@gust.kernel(independent=("shaped",))
def summarize(id: SV_DispatchThreadID, shaped: StructuredBuffer[f32], peaks: RWStructuredBuffer[f32]) -> None:
    peak = shaped[id.x * WINDOW]
    for k in range(1, WINDOW):
        peak = max(peak, shaped[id.x * WINDOW + k])
    peaks[id.x] = peak


def main(n: int = 65_536) -> None:
    random = np.random.default_rng(0)
    data = random.random((n, WINDOW), dtype=np.float32)
    samples = GpuVec.from_numpy(data, read_only=True)
    weights, shaped, peaks = GpuVec.zeros(WINDOW, f32), GpuVec.empty(data.size, f32), GpuVec.empty(n, f32)

    graph = gust.StagedGraph()
    upload = graph.write(weights, np.ones(WINDOW, np.float32))
    shaping = graph.run(transform.call(data.size, samples, weights, 0.0, shaped))
    graph.run(summarize.call(n, shaped, peaks))
    token = graph.read(peaks)

    for frame in range(3):
        new_weights = random.random(WINDOW, dtype=np.float32)
        upload.update(new_weights)
        shaping.update(bias=0.5 * frame)
        output = graph.execute()
        np.testing.assert_allclose(output[token], (data * new_weights + 0.5 * frame).max(axis=1), rtol=1e-6)

    print(graph.to_mermaid())
    print(output.report)
    print(f"staged_graph: 3 frames of {n} peaks on {gust.default_device().name} match NumPy")


if __name__ == "__main__":
    main()
