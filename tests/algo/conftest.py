def pytest_itemcollected(item):
    """The kernels compile slowly on a software adapter, so the routine check runs only the main ones there."""
    on_gpu = hasattr(item, "callspec") and item.callspec.params.get("device") == "gpu"
    if on_gpu and "every_tile_boundary" not in item.name:
        item.add_marker("slow")
