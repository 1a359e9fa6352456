"""The spatial workloads in Warp, with the members of the classes in `scenes`, and its default builders."""

import warp as wp

wp.config.log_level = wp.LOG_ERROR
wp.set_module_options({"fast_math": True, "enable_backward": False})
Points, Counts, Floats = wp.array(dtype=wp.vec3), wp.array(dtype=int), wp.array(dtype=float)


@wp.kernel
def _count_near(grid: wp.uint64, points: Points, radius: float, in_order: bool, counts: Counts):
    i = wp.tid()
    if in_order:
        i = wp.hash_grid_point_id(grid, i)
    p, count = points[i], int(0)  # noqa: RUF046, UP018 (a bare literal is a constant in Warp)
    for j in wp.hash_grid_query(grid, p, radius):
        if wp.length_sq(points[j] - p) <= radius * radius:
            count += 1
    counts[i] = count


@wp.kernel
def _count_overlaps(tree: wp.uint64, low: Points, high: Points, counts: Counts):
    i = wp.tid()
    query, found, count = wp.bvh_query_aabb(tree, low[i], high[i]), int(0), int(0)  # noqa: RUF046, UP018
    while wp.bvh_query_next(query, found):
        count += 1
    counts[i] = count


@wp.kernel
def _cast(mesh: wp.uint64, origins: Points, directions: Points, distances: Floats):
    i = wp.tid()
    hit = wp.mesh_query_ray(mesh, origins[i], directions[i], 1.0e6)
    distances[i] = wp.where(hit.result, hit.t, -1.0)


@wp.kernel
def _closest(mesh: wp.uint64, points: Points, distances: Floats):
    i = wp.tid()
    hit = wp.mesh_query_point_no_sign(mesh, points[i], 1.0e6)
    distances[i] = wp.length(wp.mesh_eval_position(mesh, hit.face, hit.u, hit.v) - points[i])


def _launch(kernel, *args):
    wp.launch(kernel, len(args[-1]), args, device=args[-1].device)
    return args[-1]


class Grid:
    def __init__(self, device, points, radius):
        self.points, self.radius = wp.array(points, wp.vec3, device=device), radius
        self.counts = wp.zeros(len(points), int, device=device)
        side = int(1 / radius) + 3  # No two cells collide.
        self.grid = wp.HashGrid(side, side, side, device)
        self.build()

    def build(self):
        self.grid.build(self.points, self.radius)

    def count(self, *, in_order=True):
        return _launch(_count_near, self.grid.id, self.points, self.radius, in_order, self.counts)


class Boxes:
    def __init__(self, device, low, high):
        self.low, self.high = (wp.array(side, wp.vec3, device=device) for side in (low, high))
        self.counts = wp.zeros(len(low), int, device=device)
        self.build()

    def build(self):
        self.tree = wp.Bvh(self.low, self.high)

    def count(self):
        return _launch(_count_overlaps, self.tree.id, self.low, self.high, self.counts)


class Scene:
    def __init__(self, device, vertices, triangles, origins, directions):
        self.vertices, self.origins, self.directions = (
            wp.array(points, wp.vec3, device=device) for points in (vertices, origins, directions)
        )
        self.triangles = wp.array(triangles.ravel(), int, device=device)
        self.distances = wp.zeros(len(origins), float, device=device)
        self.build()

    def build(self):
        self.mesh = wp.Mesh(self.vertices, self.triangles)

    def refit(self):
        self.mesh.refit()

    def cast(self):
        return _launch(_cast, self.mesh.id, self.origins, self.directions, self.distances)

    def closest(self):
        return _launch(_closest, self.mesh.id, self.origins, self.distances)
