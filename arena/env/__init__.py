"""The arena as a Gymnasium vector environment and a PettingZoo parallel environment. Both need the `env` extra.

PettingZoo is imported on first access to `parallel_env` or `TankEnv`, so `vector_env` works without it.
"""

from typing import TYPE_CHECKING

from arena.support.extras import MissingExtraError, require_extra

with require_extra("env", "arena.env"):
    from arena.env.vector import TankVectorEnv

vector_env = TankVectorEnv

if TYPE_CHECKING:
    from arena.env.parallel import TankEnv

    parallel_env = TankEnv
else:

    def __getattr__(name: str) -> type[TankEnv]:
        if name not in ("TankEnv", "parallel_env"):
            raise AttributeError(f"module 'arena.env' has no attribute {name!r}")
        try:
            with require_extra("env", f"arena.env.{name}"):
                from arena.env.parallel import TankEnv
        except MissingExtraError as error:
            raise MissingExtraError(
                f"{error}\nPettingZoo requires Python 3.14; on Python 3.15, use arena.env.vector_env"
            ) from None
        return TankEnv


__all__ = ["TankEnv", "TankVectorEnv", "parallel_env", "vector_env"]
