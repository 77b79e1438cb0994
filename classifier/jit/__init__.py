"""Numba support for kernels: decorators, aliases for the arrays that they take, and dtypes declared as classes."""

from annotationlib import get_annotations
from typing import Annotated, Any, TypeAliasType

import numpy as np
from numpy.typing import NDArray

from classifier.jit.decorators import bind_arguments as bind_arguments
from classifier.jit.decorators import cold as cold
from classifier.jit.decorators import inline as inline
from classifier.jit.decorators import kernel as kernel
from classifier.jit.decorators import subroutine as subroutine

# The aliases say what an array holds. Their dtype is left open because kernels treat elements as Python numbers.
type IntArray = NDArray[Any]  # int64 values
type FloatArray = NDArray[Any]  # float64 values
type BoolArray = NDArray[Any]  # flags
type IndexArray = NDArray[Any]  # integer indices into another array
type SeedArray = NDArray[Any]  # int64 seeds of random streams
type BitArray = NDArray[Any]  # integers that each hold a set of bits
type RuleArray = NDArray[Any]  # (..., 4): condition mask and value, action mask and value
type RngState = NDArray[Any]  # (1,) int64: the state of a random stream, updated in place
type RecordArray = NDArray[Any]  # structured records
type PointArray = NDArray[Any]  # (..., 2): x and y
type PixelArray = NDArray[Any]  # uint8 image data
#: A record field that indexes an array. It is unsigned, so that kernels omit the check for negative indices.
type Index = Annotated[int, np.uint32]


def make_struct_dtype(fields: type) -> np.dtype[np.void]:
    """Return an aligned structured dtype from the annotations of the class `fields`, so kernels can write `point.x`.

    `Annotated[int, np.int16]` stores a field as another type.
    """
    return np.dtype([(name, _get_field_type(hint)) for name, hint in get_annotations(fields).items()], align=True)


def _get_field_type(annotation: Any) -> Any:
    """Return the storage type for `annotation`: the first metadata of an `Annotated`, or else the type itself."""
    annotation = annotation.__value__ if isinstance(annotation, TypeAliasType) else annotation
    return getattr(annotation, "__metadata__", [annotation])[0]


def make_record(dtype: np.dtype[np.void], values: dict[str, Any]) -> Any:
    """Return one record of `dtype`, with attribute access. `values` must contain every field."""
    return np.array([tuple(values[name] for name in dtype.names or ())], dtype).view(np.recarray)[0]
