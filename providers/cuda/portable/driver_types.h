// The driver's types, declared here so that building needs no toolkit.
#pragma once

#include <cstddef>
#include <cstdint>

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

}  // namespace rocm_ep
