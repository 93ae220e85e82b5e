// Makes the DNN library's descriptors, each with an owner. All of this needs a DeviceScope.
#pragma once

#include <rocm_ep_dnn.h>

#include <array>

#include "dnn_library.h"
#include "gpu.h"

namespace rocm_ep {

int dnn_type(std::int32_t element_type);
std::array<int, 5> strides_of(const RocmEpDnnTensor& tensor);
// Also checks that the three fit together.
RocmEpDnnTensor output_of(const RocmEpDnnConvolution& convolution, const RocmEpDnnTensor& input,
                          const RocmEpDnnTensor& filter);

Owned<cudnnTensorDescriptor_t> describe_tensor(const DnnLibrary& dnn, const RocmEpDnnTensor& tensor);
Owned<cudnnFilterDescriptor_t> describe_filter(const DnnLibrary& dnn, const RocmEpDnnTensor& filter);
Owned<cudnnConvolutionDescriptor_t> describe_convolution(const DnnLibrary& dnn, const RocmEpDnnConvolution& convolution,
                                                         bool use_tf32);
// Its owner frees the states too.
Owned<cudnnDropoutDescriptor_t> describe_dropout(const DnnLibrary& dnn, const Gpu& gpu, cudnnHandle_t handle,
                                                 float ratio, std::uint64_t seed);
Owned<cudnnRNNDescriptor_t> describe_rnn(const DnnLibrary& dnn, const RocmEpDnnRnn& rnn,
                                         cudnnDropoutDescriptor_t dropout, bool use_tf32);

// The enumerations of an RNN, in the library's values.
struct RnnModes {
  int type, cell, direction, bias;
};

// What each vendor's dnn_platform.cpp defines.
namespace platform {

void set_filter(const DnnLibrary& dnn, cudnnFilterDescriptor_t descriptor, const RocmEpDnnTensor& filter);
void set_convolution(const DnnLibrary& dnn, cudnnConvolutionDescriptor_t descriptor,
                     const RocmEpDnnConvolution& convolution, bool use_tf32);
void set_dropout(const DnnLibrary& dnn, cudnnDropoutDescriptor_t descriptor, cudnnHandle_t handle, float ratio,
                 void* states, size_t bytes, std::uint64_t seed);
void set_rnn(const DnnLibrary& dnn, cudnnRNNDescriptor_t descriptor, const RocmEpDnnRnn& rnn, RnnModes modes,
             cudnnDropoutDescriptor_t dropout, bool use_tf32);

}  // namespace platform
}  // namespace rocm_ep
