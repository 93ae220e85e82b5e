import pytest

from rocm_ep._toolchain.hipify.hazards import find_hazards


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("#define WARP_SIZE 32", "fixed at 32"),
        ("constexpr int kWarpSize = 32;", "fixed at 32"),
        ("int lane = threadIdx.x % 32;", "32 lanes"),
        ("int lane = tid & 0x1f, warp = tid >> 5;", "32 lanes"),
        ("unsigned m = __ballot_sync(0xffffffff, x);", "64 bits"),
        ("v += __shfl_down_sync(0xFFFFFFFFu, v, f(16, 1));", "whole wave"),
        ("v = __shfl_sync(0xffff, v, 0, 16);", "loses its mask"),
        ("#if __CUDA_ARCH__ >= 800", "oldest"),
    ],
)
def test_is_reported_with_its_line(code, said):
    (hazard,) = find_hazards("/* one\r\n two */\n" + code)
    assert hazard.describe("a.cu").startswith("a.cu:3: warning: ")
    assert said in hazard.message


@pytest.mark.parametrize(
    "code",
    [
        '// threadIdx.x % 32\nputs("WARP_SIZE 32");',
        "float tile[32][32]; int words = bits / 32, lane = threadIdx.x % warpSize, row = threadIdx.x / 320;",
        "v += __shfl_xor_sync(FULL_MASK, v, 16, 32);",
        "for (int d = warpSize / 2; d; d /= 2) v += __shfl_down_sync(~0u, v, d);",
        "#ifdef __CUDA_ARCH__",
    ],
)
def test_portable_code_is_not(code):
    assert find_hazards(code) == ()
