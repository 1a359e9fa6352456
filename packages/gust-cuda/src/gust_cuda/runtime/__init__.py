"""The device interface over a `Driver`. It serves CUDA and HIP alike, and is private to those two packages."""
