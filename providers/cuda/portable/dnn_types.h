// The DNN library's types, declared here so that building needs none of its headers.
#pragma once

#include "driver_types.h"

namespace rocm_ep {

using cudnnStatus_t = int;
using cudnnHandle_t = struct DnnHandle*;
using cudnnTensorDescriptor_t = struct DnnTensorDescriptor*;
using cudnnConvolutionDescriptor_t = struct DnnConvolutionDescriptor*;
using cudnnDropoutDescriptor_t = struct DnnDropoutDescriptor*;
using cudnnRNNDescriptor_t = struct DnnRnnDescriptor*;

}  // namespace rocm_ep
