"""Image processing on bytes."""

import numpy as np

yy, xx = np.mgrid[:12, :16]
image = np.dstack([xx * 16, yy * 20, (xx ^ yy) * 9]).astype(np.uint8)
image[(xx - 8) ** 2 + (yy - 6) ** 2 < 10] = [255, 0, 40]
grey = (image[..., :3] @ [0.299, 0.587, 0.1141]).astype("uint8")

counts, edges = np.histogram(grey.flatten(), 256, [0, 256])
cdf = counts.cumsum()
levelled = np.interp(grey.ravel(), edges[:-1], 255.5 * cdf / cdf[-1]).reshape(grey.shape).astype(np.uint8)
negative = (255 - np.arange(256)).astype(np.uint8)[levelled]

padded = np.pad(grey.astype(float), 1, mode="edge")
windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3))
sobel = np.array([[1, 0, -1], [2, 0, -2], [1, 0, -1]])
size = np.hypot(np.einsum("ijkl,kl->ij", windows, sobel), (windows * sobel.T).sum(axis=(2, 3)))
rows, columns = np.where(size > size.mean() + size.std())
crop = image[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
small = np.median(windows, axis=(-2, -1)).reshape(6, 2, 8, 2).max(axis=(1, 3))
print(crop.shape, crop.dtype, negative[::4, ::5], small[2], len(np.unique(image.reshape(-1, 3), axis=0)))
