// Three functions of rows.py, line for line, with a thread for each row.
#define ROW int i = blockIdx.x * blockDim.x + threadIdx.x; if (i >= rows) return;
#define IN const float* __restrict__
#define OUT float* __restrict__

extern "C" __global__ void matrix_vector(int rows, int n, IN a, IN x, OUT y) {
    ROW
    float total = 0;
    for (int j = 0; j < n; j++) total += a[i * n + j] * x[j];
    y[i] = total;
}

extern "C" __global__ void softmax(int rows, int n, IN a, OUT y) {
    ROW
    float largest = a[i * n], total = 0;
    for (int j = 0; j < n; j++) largest = fmaxf(largest, a[i * n + j]);
    for (int j = 0; j < n; j++) {
        y[i * n + j] = expf(a[i * n + j] - largest);
        total += y[i * n + j];
    }
    for (int j = 0; j < n; j++) y[i * n + j] /= total;
}

extern "C" __global__ void sparse(
    int rows, int unused, const int* __restrict__ starts, const int* __restrict__ columns, IN values, IN x, OUT y
) {
    ROW
    float total = 0;
    for (int k = starts[i]; k < starts[i + 1]; k++) total += values[k] * x[columns[k]];
    y[i] = total;
}
