"""Compiled kernels, cached between runs."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba


def compiler(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A decorator for kernels that allocate nothing.

    numba then need not count references, which would cost a call more than most of them do.
    """
    options |= {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}

    def kernel(function: Callable[..., Any]) -> Any:
        compiled = numba.njit(cache=True, nogil=True, **options)(function)
        # numba watches a kernel's own file alone. After an update it would go on running the old
        # code of any kernel or constant that this one takes from another file.
        compiled._cache._cache_file._source_stamp = _stamp(
            Path(function.__code__.co_filename).parent
        )
        return compiled

    return kernel


@cache
def _stamp(package: Path) -> str:
    sources = (file.read_bytes() for file in sorted(package.glob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()
