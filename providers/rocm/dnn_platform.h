// Where MIOpen differs from cuDNN in more than names.
#pragma once

#include "dnn_types.h"

#define ROCM_EP_DNN_PLATFORM_CONSTANTS(X) \
  X(miopenHalf, 0)                        \
  X(miopenFloat, 1)                       \
  X(miopenInt32, 2)                       \
  X(miopenInt8, 3)                        \
  X(miopenBFloat16, 5)                    \
  X(miopenDouble, 6)                      \
  X(miopenConvolution, 0)                 \
  X(miopenRNNwithBias, 1)                 \
  X(MIOPEN_RNG_PSEUDO_XORWOW, 0)

#define ROCM_EP_DNN_PLATFORM_FUNCTIONS(X)                                                                             \
  X(miopenInitConvolutionNdDescriptor, miopenConvolutionDescriptor_t, int, const int*, const int*, const int*, int)   \
  X(miopenConvolutionForwardGetWorkSpaceSize, miopenHandle_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t,     \
    miopenConvolutionDescriptor_t, miopenTensorDescriptor_t, size_t*)                                                 \
  X(miopenFindConvolutionForwardAlgorithm, miopenHandle_t, miopenTensorDescriptor_t, const void*,                     \
    miopenTensorDescriptor_t, const void*, miopenConvolutionDescriptor_t, miopenTensorDescriptor_t, void*, int, int*, \
    miopenConvAlgoPerf_t*, void*, size_t, bool)                                                                       \
  X(miopenConvolutionForward, miopenHandle_t, const void*, miopenTensorDescriptor_t, const void*,                     \
    miopenTensorDescriptor_t, const void*, miopenConvolutionDescriptor_t, int, const void*, miopenTensorDescriptor_t, \
    void*, void*, size_t)                                                                                             \
  X(miopenSetDropoutDescriptor, miopenDropoutDescriptor_t, miopenHandle_t, float, void*, size_t, unsigned long long,  \
    bool, bool, int)                                                                                                  \
  X(miopenSetRNNDescriptor_V2, miopenRNNDescriptor_t, int, int, miopenDropoutDescriptor_t, int, int, int, int, int, int)

namespace rocm_ep {

struct miopenConvAlgoPerf_t {
  int fwd_algo;
  float time;
  size_t memory;
};

namespace platform {

inline constexpr char kDnnName[] = "MIOpen";
inline constexpr char kDnnRelease[] = "the MIOpen of ROCm 6.0 or later";

}  // namespace platform
}  // namespace rocm_ep
