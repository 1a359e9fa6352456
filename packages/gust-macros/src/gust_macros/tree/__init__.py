"""The checked tree: what the checker produces, passes transform and every device runs.

`nodes` defines it and `traversal` walks it; both are exported here. `build` makes expressions, and `builder`
functions and kernels. `rewrite` copies a tree with changes, `verify` checks one, and `printer` shows one.
"""

from gust_macros.tree.nodes import *  # noqa: F403
from gust_macros.tree.traversal import UnknownNodeError as UnknownNodeError
from gust_macros.tree.traversal import children as children
from gust_macros.tree.traversal import root as root
from gust_macros.tree.traversal import walk as walk
