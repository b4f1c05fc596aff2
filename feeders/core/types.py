"""Type aliases used throughout."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Ints = NDArray[np.int64]
type PathLike = str | os.PathLike[str]
