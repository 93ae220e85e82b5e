// What is cuDNN's alone.
#pragma once

#include "dnn_types.h"

#define ROCM_EP_DNN_PLATFORM_CONSTANTS(X) \
  X(CUDNN_DATA_FLOAT, 0)                  \
  X(CUDNN_DATA_DOUBLE, 1)                 \
  X(CUDNN_DATA_HALF, 2)                   \
  X(CUDNN_DATA_INT8, 3)                   \
  X(CUDNN_DATA_INT32, 4)                  \
  X(CUDNN_DATA_BFLOAT16, 9)               \
  X(CUDNN_TENSOR_NCHW, 0)                 \
  X(CUDNN_TENSOR_NHWC, 1)                 \
  X(CUDNN_CROSS_CORRELATION, 1)           \
  X(CUDNN_CONVOLUTION_FWD_ALGO_COUNT, 8)  \
  X(CUDNN_DEFAULT_MATH, 0)                \
  X(CUDNN_TENSOR_OP_MATH, 1)              \
  X(CUDNN_FMA_MATH, 3)                    \
  X(CUDNN_RNN_DOUBLE_BIAS, 2)

#define ROCM_EP_DNN_PLATFORM_FUNCTIONS(X)                                                                             \
  X(cudnnCreateFilterDescriptor, cudnnFilterDescriptor_t*)                                                            \
  X(cudnnSetFilterNdDescriptor, cudnnFilterDescriptor_t, int, int, int, const int*)                                   \
  X(cudnnDestroyFilterDescriptor, cudnnFilterDescriptor_t)                                                            \
  X(cudnnSetConvolutionNdDescriptor, cudnnConvolutionDescriptor_t, int, const int*, const int*, const int*, int, int) \
  X(cudnnSetConvolutionMathType, cudnnConvolutionDescriptor_t, int)                                                   \
  X(cudnnGetConvolutionForwardWorkspaceSize, cudnnHandle_t, cudnnTensorDescriptor_t, cudnnFilterDescriptor_t,         \
    cudnnConvolutionDescriptor_t, cudnnTensorDescriptor_t, int, size_t*)                                              \
  X(cudnnFindConvolutionForwardAlgorithmEx, cudnnHandle_t, cudnnTensorDescriptor_t, const void*,                      \
    cudnnFilterDescriptor_t, const void*, cudnnConvolutionDescriptor_t, cudnnTensorDescriptor_t, void*, int, int*,    \
    cudnnConvolutionFwdAlgoPerf_t*, void*, size_t)                                                                    \
  X(cudnnConvolutionForward, cudnnHandle_t, const void*, cudnnTensorDescriptor_t, const void*,                        \
    cudnnFilterDescriptor_t, const void*, cudnnConvolutionDescriptor_t, int, void*, size_t, const void*,              \
    cudnnTensorDescriptor_t, void*)                                                                                   \
  X(cudnnSetDropoutDescriptor, cudnnDropoutDescriptor_t, cudnnHandle_t, float, void*, size_t, unsigned long long)     \
  X(cudnnSetRNNDescriptor_v8, cudnnRNNDescriptor_t, int, int, int, int, int, int, int, int, int, int, int, int,       \
    cudnnDropoutDescriptor_t, unsigned)

namespace rocm_ep {

using cudnnFilterDescriptor_t = struct DnnFilterDescriptor*;

struct cudnnConvolutionFwdAlgoPerf_t {
  int algo;
  cudnnStatus_t status;
  float time;
  size_t memory;
  int determinism;
  int mathType;
  int reserved[3];
};

namespace platform {

inline constexpr char kDnnName[] = "cuDNN";
inline constexpr char kDnnRelease[] = "cuDNN 9";

}  // namespace platform
}  // namespace rocm_ep
