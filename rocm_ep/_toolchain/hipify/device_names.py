"""Device code: what HIP spells differently, and what it lacks."""

import re

RENAMES = {
    "__CUDACC__": "__HIPCC__",
    "__CUDACC_RTC__": "__HIPCC_RTC__",
    "__CUDA_ARCH__": "__HIP_DEVICE_COMPILE__",
    "__nv_bfloat16": "__hip_bfloat16",
    "__nv_bfloat162": "__hip_bfloat162",
    "__nv_bfloat16_raw": "__hip_bfloat16_raw",
    "__nv_bfloat162_raw": "__hip_bfloat162_raw",
    "nv_bfloat16": "__hip_bfloat16",
    "nv_bfloat162": "__hip_bfloat162",
    "nv_half": "__half",
    "nv_half2": "__half2",
    "__nv_fp8_e4m3": "__hip_fp8_e4m3",
    "__nv_fp8_e5m2": "__hip_fp8_e5m2",
    # These only advise the cache, and HIP's __ldg is a plain load.
    "__ldca": "__ldg",
    "__ldcs": "__ldg",
    "__ldlu": "__ldg",
    "__trap": "__builtin_trap",
    # HIP has this name too, but for an approximation; CUDA's is correctly rounded.
    "__fsqrt_rn": "__builtin_sqrtf",
}

# A wave runs in lockstep, so HIP's forms take no lane mask. Ballots come back 64 bits wide.
WITHOUT_MASK = {
    "__shfl_sync": "__shfl",
    "__shfl_up_sync": "__shfl_up",
    "__shfl_down_sync": "__shfl_down",
    "__shfl_xor_sync": "__shfl_xor",
    "__ballot_sync": "__ballot",
    "__all_sync": "__all",
    "__any_sync": "__any",
}

# Replaced together with their arguments.
WHOLE_CALLS = {
    "__activemask": "__ballot(1)",
    # The barrier alone only holds the scheduler back; the fences order the lanes' loads and stores.
    "__syncwarp": (
        '(__builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront"), __builtin_amdgcn_wave_barrier(), '
        '__builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront"))'
    ),
}

# Stores that only advise the cache. They become assignments.
HINTED_STORES = frozenset({"__stcs", "__stcg", "__stwb"})

# NVIDIA's built-ins that hipRTC lacks in at least one ROCm release since 6.0.
VENDOR_NAME = re.compile(
    r"""
      __(?:match_any|match_all|uni|reduce_[a-z]+)_sync
    | __(?:[fd](?:add|sub|mul|div|rcp|sqrt)|fmaf?)_r[zud]
    | __(?:nv|cvta|pipeline|mbarrier|cluster)_\w+
    | __(?:ldcg|ldcv|stwt)
    | __is(?:Global|Shared|Constant|Local)
    | __(?:nanosleep|dp2a_lo|dp2a_hi|dp4a|brkpt|grid_constant__)
    | nvcuda
    """,
    re.VERBOSE,
)
