// The driver's types, declared here so that building needs no toolkit.
#pragma once

#include <cstddef>
#include <cstdint>

// Declares an entry of a list of constants.
#define ROCM_EP_CONSTANT(name, value) inline constexpr auto name = value;

namespace rocm_ep {

using CUresult = int;
using CUdevice = int;
using CUdeviceptr = std::uint64_t;  // HIP's is a pointer, which is passed in the same way
using CUmodule = struct CUmod_st*;
using CUfunction = struct CUfunc_st*;
using CUstream = struct CUstream_st*;
using CUevent = struct CUevent_st*;
using CUgraph = struct CUgraph_st*;
using CUgraphNode = struct CUgraphNode_st*;
using CUgraphExec = struct CUgraphExec_st*;

// A kernel on the device. Blocks are one-dimensional.
struct Function {
  CUfunction handle;
  unsigned threads;
  unsigned lds_bytes;
};

struct Grid {
  unsigned x, y, z;
};

// Where kernels use a run's host tensors in mapped memory, in place of a copy. Sizes are multiples of 256.
struct MappingLimits {
  size_t input_bytes = 0;     // of all the inputs together
  size_t input_launches = 0;  // that may read one input
  size_t output_bytes = 0;    // of all the mapped outputs together
};

}  // namespace rocm_ep
