// The kernels of gpu_everyday.py, as they would be written in CUDA C. Each takes its extent first.
#define KERNEL extern "C" __global__ void
#define FLAT int i = blockIdx.x * blockDim.x + threadIdx.x; if (i >= n) return
#define PLANE int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y; \
    if (x >= width || y >= height) return

KERNEL sparse_rows(int n, const int* starts, const int* columns, const float* values, const float* x, float* out) {
    FLAT;
    float total = 0.0f;
    for (int k = starts[i]; k < starts[i + 1]; k++) total += values[k] * x[columns[k]];
    out[i] = total;
}

KERNEL gather(int n, const int* indices, const float* values, float* out) {
    FLAT;
    out[i] = values[indices[i]];
}

KERNEL scatter_add(int n, const int* indices, const float* values, float* out) {
    FLAT;
    atomicAdd(&out[indices[i]], values[i]);
}

KERNEL convolve(int width, int height, int size, const float* image, const float* weights, float* out) {
    PLANE;
    float total = 0.0f;
    for (int dy = 0; dy < size; dy++)
        for (int dx = 0; dx < size; dx++)
            total += image[(y + dy) * (width + size - 1) + x + dx] * weights[dy * size + dx];
    out[y * width + x] = total;
}

KERNEL search(int n, int count, const float* table, const float* keys, int* out) {
    FLAT;
    int low = 0, high = count;
    float key = keys[i];
    while (low < high) {
        int middle = (low + high) / 2;
        if (table[middle] < key) low = middle + 1; else high = middle;
    }
    out[i] = low;
}

KERNEL hash_keys(int n, unsigned buckets, const unsigned* keys, unsigned* out) {
    FLAT;
    unsigned h = keys[i];
    for (int round = 0; round < 16; round++) {
        h = (h ^ (h >> 16)) * 0x85EBCA6Bu;
        h = (h ^ (h >> 13)) * 0xC2B2AE35u + round;
    }
    out[i] = h % buckets;
}

KERNEL digit_sums(int n, int base, const int* numbers, int* out) {
    FLAT;
    int rest = numbers[i], total = 0;
    while (rest > 0) {
        total += rest % base;
        rest /= base;
    }
    out[i] = total;
}

KERNEL waves(int n, int count, const float* times, float* out) {
    FLAT;
    float t = times[i], total = 0.0f;
    for (int k = 1; k < count; k++) total += sinf(k * t) * cosf(t + k);
    out[i] = total;
}

KERNEL normals(int n, const int* corners, const float3* points, float3* out) {
    FLAT;
    float3 a = points[corners[3 * i]], b = points[corners[3 * i + 1]], c = points[corners[3 * i + 2]];
    float3 u = {b.x - a.x, b.y - a.y, b.z - a.z}, v = {c.x - a.x, c.y - a.y, c.z - a.z};
    float3 w = {u.y * v.z - u.z * v.y, u.z * v.x - u.x * v.z, u.x * v.y - u.y * v.x};
    float scale = rsqrtf(w.x * w.x + w.y * w.y + w.z * w.z);
    out[i] = {w.x * scale, w.y * scale, w.z * scale};
}

KERNEL diffuse(int width, int height, const double* heat, double* out) {
    PLANE;
    if (0 < x && x < width - 1 && 0 < y && y < height - 1) {
        double around = heat[(y - 1) * width + x] + heat[(y + 1) * width + x];
        around += heat[y * width + x - 1] + heat[y * width + x + 1];
        out[y * width + x] = 0.6 * heat[y * width + x] + 0.1 * around;
    }
}

KERNEL softplus(int n, const double* values, double* out) {
    FLAT;
    out[i] = log(1.0 + exp(values[i]));
}

KERNEL nearest(int n, int count, int axes, const float* points, const float* centres, int* out) {
    FLAT;
    float least = 1e30f;
    int best = 0;
    for (int c = 0; c < count; c++) {
        float distance = 0.0f;
        for (int axis = 0; axis < axes; axis++) {
            float d = points[axis * n + i] - centres[c * axes + axis];
            distance += d * d;
        }
        if (distance < least) least = distance, best = c;
    }
    out[i] = best;
}
