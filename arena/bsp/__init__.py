"""The binary space partitioning (BSP) tree of a map's walls, its queries, and grids that accelerate them."""

from arena.bsp.queries import Walls

__all__ = ["Walls"]
