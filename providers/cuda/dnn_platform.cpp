#include <algorithm>

#include "dnn_context.h"

namespace rocm_ep::platform {
namespace {

int sum_type(int type) {
  if (type == CUDNN_DATA_INT8) return CUDNN_DATA_INT32;
  return type == CUDNN_DATA_DOUBLE ? type : CUDNN_DATA_FLOAT;
}

// For float32, the default allows TF32.
int math_type(int type, bool use_tf32) {
  if (type == CUDNN_DATA_FLOAT) return use_tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH;
  return type == CUDNN_DATA_DOUBLE ? CUDNN_DEFAULT_MATH : CUDNN_TENSOR_OP_MATH;
}

}  // namespace

// By its bare name first, which finds a copy that PyTorch has loaded.
std::vector<std::string> list_dnn_libraries(const Driver&) {
  return {"libcudnn.so.9", site_packages() + "/nvidia/cudnn/lib/libcudnn.so.9"};
}

void set_filter(const DnnLibrary& dnn, cudnnFilterDescriptor_t descriptor, const RocmEpDnnTensor& filter) {
  ROCM_EP_CALL(dnn, cudnnSetFilterNdDescriptor, descriptor, dnn_type(filter.element_type),
               filter.channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW, filter.rank, filter.dims);
}

void set_convolution(const DnnLibrary& dnn, cudnnConvolutionDescriptor_t descriptor,
                     const RocmEpDnnConvolution& convolution, bool use_tf32) {
  const int type = dnn_type(convolution.element_type);
  ROCM_EP_CALL(dnn, cudnnSetConvolutionNdDescriptor, descriptor, convolution.spatial_rank, convolution.pads,
               convolution.strides, convolution.dilations, CUDNN_CROSS_CORRELATION, sum_type(type));
  ROCM_EP_CALL(dnn, cudnnSetConvolutionMathType, descriptor, math_type(type, use_tf32));
}

void set_dropout(const DnnLibrary& dnn, cudnnDropoutDescriptor_t descriptor, cudnnHandle_t handle, float ratio,
                 void* states, size_t bytes, std::uint64_t seed) {
  ROCM_EP_CALL(dnn, cudnnSetDropoutDescriptor, descriptor, handle, ratio, states, bytes, seed);
}

void set_rnn(const DnnLibrary& dnn, cudnnRNNDescriptor_t descriptor, const RocmEpDnnRnn& rnn, RnnModes modes,
             cudnnDropoutDescriptor_t dropout, bool use_tf32) {
  const int no_projection = rnn.hidden_size;
  ROCM_EP_CALL(dnn, cudnnSetRNNDescriptor_v8, descriptor, CUDNN_RNN_ALGO_STANDARD, modes.cell, modes.bias,
               modes.direction, CUDNN_LINEAR_INPUT, modes.type, sum_type(modes.type), math_type(modes.type, use_tf32),
               rnn.input_size, rnn.hidden_size, no_projection, rnn.layers, dropout, 0);
}

size_t size_search_workspace(const DnnLibrary& dnn, const ConvolutionCall& call, size_t limit) {
  size_t most = 0;
  for (int algorithm = 0; algorithm < CUDNN_CONVOLUTION_FWD_ALGO_COUNT; ++algorithm) {
    size_t bytes = 0;
    const cudnnStatus_t status = dnn.cudnnGetConvolutionForwardWorkspaceSize(
        call.handle, call.input, call.filter, call.convolution, call.output, algorithm, &bytes);
    if (status == CUDNN_STATUS_SUCCESS && bytes <= limit) most = std::max(most, bytes);
  }
  return most;
}

// This search always times every algorithm. It may try each twice, with and without the descriptor's math type.
std::optional<ConvolutionAlgorithm> find_algorithm(const DnnLibrary& dnn, const ConvolutionCall& call,
                                                   const DnnOptions& options) {
  std::array<cudnnConvolutionFwdAlgoPerf_t, 2 * CUDNN_CONVOLUTION_FWD_ALGO_COUNT> results{};
  int count = 0;
  ROCM_EP_CALL(dnn, cudnnFindConvolutionForwardAlgorithmEx, call.handle, call.input, call.x, call.filter, call.w,
               call.convolution, call.output, call.y, results.size(), &count, results.data(), call.workspace,
               call.workspace_bytes);
  for (const auto& result : std::span(results).first(count)) {
    if (result.status != CUDNN_STATUS_SUCCESS || result.memory > call.workspace_bytes) continue;
    const bool forbids_tf32 = math_type(call.type, options.use_tf32) == CUDNN_FMA_MATH;
    ROCM_EP_CALL(dnn, cudnnSetConvolutionMathType, call.convolution, forbids_tf32 ? CUDNN_FMA_MATH : result.mathType);
    size_t bytes = 0;  // which depends on the math type
    const cudnnStatus_t status = dnn.cudnnGetConvolutionForwardWorkspaceSize(
        call.handle, call.input, call.filter, call.convolution, call.output, result.algo, &bytes);
    if (status == CUDNN_STATUS_SUCCESS) return ConvolutionAlgorithm{result.algo, std::max(bytes, result.memory)};
  }
  return std::nullopt;
}

void run_convolution(const DnnLibrary& dnn, const ConvolutionCall& call, int algorithm) {
  static constexpr float kFloats[] = {0, 1};
  static constexpr double kDoubles[] = {0, 1};
  const auto scale = [&](int value) {
    return call.type == CUDNN_DATA_DOUBLE ? static_cast<const void*>(&kDoubles[value]) : &kFloats[value];
  };
  ROCM_EP_CALL(dnn, cudnnConvolutionForward, call.handle, scale(1), call.input, call.x, call.filter, call.w,
               call.convolution, algorithm, call.workspace, call.workspace_bytes, scale(0), call.output, call.y);
}

}  // namespace rocm_ep::platform
