"""For tests that need a vendor's real compiler."""

import pytest

from rocm_ep._base.errors import CompileError
from rocm_ep._base.targets import find_target
from rocm_ep._toolchain.compilers import find_compiler


def require_target(name):
    """The target of that name. Skips the test, and says why, where its compiler is not installed."""
    target = find_target(name)
    try:
        find_compiler(target)
    except CompileError as error:
        pytest.skip(str(error))
    return target
