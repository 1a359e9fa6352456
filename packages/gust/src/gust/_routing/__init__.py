"""Routes: a project declares tags, and an application sends each one to the CPU or the GPU."""

# A route's tag: words joined by dots.
TAG = r"[\w-]+(\.[\w-]+)*"
