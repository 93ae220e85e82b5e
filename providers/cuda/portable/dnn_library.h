// The vendor's DNN library, loaded at run time. Tests check both platforms' lists against the real headers.
#pragma once

#include <vector>

#include "dnn_platform.h"
#include "driver.h"

#define ROCM_EP_DNN_CONSTANTS(X) \
  X(CUDNN_STATUS_SUCCESS, 0)     \
  X(CUDNN_RNN_RELU, 0)           \
  X(CUDNN_RNN_TANH, 1)           \
  X(CUDNN_LSTM, 2)               \
  X(CUDNN_GRU, 3)                \
  X(CUDNN_UNIDIRECTIONAL, 0)     \
  X(CUDNN_BIDIRECTIONAL, 1)      \
  X(CUDNN_LINEAR_INPUT, 0)       \
  X(CUDNN_RNN_ALGO_STANDARD, 0)  \
  X(CUDNN_RNN_NO_BIAS, 0)

// The functions that differ between the two libraries in name alone.
#define ROCM_EP_DNN_FUNCTIONS(X)                                                           \
  X(cudnnCreate, cudnnHandle_t*)                                                           \
  X(cudnnSetStream, cudnnHandle_t, CUstream)                                               \
  X(cudnnCreateTensorDescriptor, cudnnTensorDescriptor_t*)                                 \
  X(cudnnSetTensorNdDescriptor, cudnnTensorDescriptor_t, int, int, const int*, const int*) \
  X(cudnnDestroyTensorDescriptor, cudnnTensorDescriptor_t)                                 \
  X(cudnnCreateConvolutionDescriptor, cudnnConvolutionDescriptor_t*)                       \
  X(cudnnSetConvolutionGroupCount, cudnnConvolutionDescriptor_t, int)                      \
  X(cudnnDestroyConvolutionDescriptor, cudnnConvolutionDescriptor_t)                       \
  X(cudnnCreateDropoutDescriptor, cudnnDropoutDescriptor_t*)                               \
  X(cudnnDropoutGetStatesSize, cudnnHandle_t, size_t*)                                     \
  X(cudnnDestroyDropoutDescriptor, cudnnDropoutDescriptor_t)                               \
  X(cudnnCreateRNNDescriptor, cudnnRNNDescriptor_t*)                                       \
  X(cudnnDestroyRNNDescriptor, cudnnRNNDescriptor_t)

namespace rocm_ep {

#define ROCM_EP_DECLARE(name, value) inline constexpr int name = value;
ROCM_EP_DNN_CONSTANTS(ROCM_EP_DECLARE)
ROCM_EP_DNN_PLATFORM_CONSTANTS(ROCM_EP_DECLARE)
#undef ROCM_EP_DECLARE

// Call it with ROCM_EP_CALL. Like a Driver, it is never destroyed.
struct DnnLibrary {
  // Throws where there is none. ROCM_EP_DNN_LIBRARY names the file, or else the platform's places are tried.
  static const DnnLibrary& load(const Driver& driver);

  DnnLibrary(const Driver& driver, void* library, std::string path);
  void* find(const char* name) const;
  void check(cudnnStatus_t status, const char* call) const;

  const Driver& driver;
  void* const library;
  const std::string path;

  const char* (*cudnnGetErrorString)(cudnnStatus_t);
#define ROCM_EP_DECLARE(name, ...) cudnnStatus_t (*name)(__VA_ARGS__);
  ROCM_EP_DNN_FUNCTIONS(ROCM_EP_DECLARE)
  ROCM_EP_DNN_PLATFORM_FUNCTIONS(ROCM_EP_DECLARE)
#undef ROCM_EP_DECLARE
};

// The folder that pip installed rocm-ep into, where the vendors' wheels are too.
std::string site_packages();

namespace platform {
std::vector<std::string> list_dnn_libraries(const Driver& driver);
}

}  // namespace rocm_ep
