"""Bioinformatics: k-mers, runs and an alignment."""

import numpy as np

text = b"ACGTTGCATGTCGCATGATGCATGAGAGCTAAAACCCG"
table = np.zeros(256, np.uint8)
table[np.frombuffer(b"ACGT", dtype=np.uint8)] = np.arange(4)
codes = table[np.frombuffer(text, dtype=np.uint8)]

kmers = sum(codes[k : len(codes) - 2 + k].astype(np.int64) << 2 * k for k in range(3))
values, counts = np.unique(kmers, return_counts=True)
best = values[np.lexsort((values, -counts))[:3]]
print(["".join("ACGT"[value >> 2 * k & 3] for k in range(3)) for value in best])

starts = np.flatnonzero(np.r_[True, codes[1:] != codes[:-1]])
lengths = np.diff(np.append(starts, len(codes)))
assert (np.repeat(codes[starts], lengths) == codes).all()
print(lengths.max(), "ACGT"[codes[starts[lengths.argmax()]]], np.add.reduceat(codes, starts)[-3:])

row = np.arange(9)
for letter in codes[10:16]:
    new = np.empty_like(row)
    new[0] = row[0] + 1
    new[1:] = np.minimum(row[1:] + 1, row[:-1] + (codes[:8] != letter))
    row = np.minimum.accumulate(new - np.arange(9)) + np.arange(9)
print(row[-1], np.insert(row, 0, 7)[:2], max(row[0], row[1]))
