// What one thread has of the DNN library on one device: a handle, the convolutions that it has met, and a workspace.
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "dnn_descriptors.h"
#include "options.h"

namespace rocm_ep {

struct ConvolutionShape {
  RocmEpDnnConvolution convolution;
  RocmEpDnnTensor input, filter;
};

// The arguments that the library's search and its convolution share.
struct ConvolutionCall {
  const ConvolutionShape& shape;
  cudnnHandle_t handle;
  cudnnTensorDescriptor_t input;
  cudnnFilterDescriptor_t filter;
  cudnnConvolutionDescriptor_t convolution;
  cudnnTensorDescriptor_t output;
  int type;  // the library's
  const void *x, *w;
  void* y;
  void* workspace = nullptr;  // null exactly when it has no bytes, as MIOpen demands
  size_t workspace_bytes = 0;
};

struct ConvolutionAlgorithm {
  int number;
  size_t workspace_bytes;
};

// All members need a DeviceScope.
class DnnContext {
 public:
  // When a thread ends, its context waits for the next one, with all that it has learnt.
  static DnnContext& of_this_thread(const Gpu& gpu);
  // Those of every thread. It loads no library.
  static void free_workspaces(const Gpu& gpu);

  cudnnHandle_t handle_on(CUstream stream);
  void convolve(const ConvolutionShape& shape, const DnnOptions& options, const void* x, const void* w, void* y,
                CUstream stream);

  const DnnLibrary& library;

 private:
  struct Prepared {
    Owned<cudnnTensorDescriptor_t> input, output;
    Owned<cudnnFilterDescriptor_t> filter;
    Owned<cudnnConvolutionDescriptor_t> convolution;
    std::optional<ConvolutionAlgorithm> algorithm;
    std::uint64_t last_use = 0;
  };

  explicit DnnContext(const Gpu& gpu);
  Prepared& prepare(const ConvolutionShape& shape, const DnnOptions& options);
  ConvolutionAlgorithm search(ConvolutionCall call, const DnnOptions& options) const;
  void free_workspace();

  const Gpu gpu_;
  cudnnHandle_t handle_ = nullptr;
  CUstream stream_ = nullptr;
  // Not shared between threads, because MIOpen runs only what the same handle has searched for.
  std::map<std::vector<int>, Prepared> prepared_;
  std::uint64_t clock_ = 0;
  std::mutex workspace_mutex_;
  Owned<CUdeviceptr> workspace_;
  size_t workspace_bytes_ = 0;
  CUstream workspace_stream_ = nullptr;  // where it was last used
};

// What each vendor's dnn_platform.cpp defines.
namespace platform {

// The most that any algorithm within `limit` could use.
size_t size_search_workspace(const DnnLibrary& dnn, const ConvolutionCall& call, size_t limit);
// The fastest within the call's workspace, if there is one. It overwrites `y`.
std::optional<ConvolutionAlgorithm> find_algorithm(const DnnLibrary& dnn, const ConvolutionCall& call,
                                                   const DnnOptions& options);
void run_convolution(const DnnLibrary& dnn, const ConvolutionCall& call, int algorithm);

}  // namespace platform
}  // namespace rocm_ep
