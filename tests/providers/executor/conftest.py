import pytest

from rocm_ep._plan.encoding import encode_plan
from rocm_ep._runtime.registry import open_provider
from rocm_ep._toolchain.build import build_kernels
from tests.support.compilers import require_target
from tests.support.plans import kernel_sources, make_plan


class Rig:
    """An open provider, with the test kernels built for it."""

    def __init__(self, device, **options):
        self.provider = open_provider(device.provider, device.options | options)
        self.images = build_kernels(kernel_sources(), require_target(self.provider.target)).images

    def plan(self, *variants, **parts):
        return make_plan(self.provider.target, self.images, *variants, **parts)

    def load(self, *variants, **parts):
        plan = self.plan(*variants, **parts)
        return self.provider.load(encode_plan(plan), len(plan.outputs))


@pytest.fixture
def open_rig(device):
    return lambda **options: Rig(device, **options)


@pytest.fixture
def rig(open_rig):
    return open_rig()


@pytest.fixture(params=["0", "1"], ids=["launches", "graphs"])
def replaying_rig(request, open_rig):
    """In turn without and with graph replay."""
    return open_rig(enable_hip_graph=request.param, enable_cuda_graph=request.param)


@pytest.fixture
def emulated(device):
    """For a test that needs the emulated device's settings, or its second GPU."""
    if not device.emulate:
        pytest.skip("needs the emulated device")
