#include <algorithm>

#include "dnn_context.h"
#include "installs.h"

namespace rocm_ep::platform {

std::vector<std::string> list_dnn_libraries(const Driver& driver) {
  if (driver.emulated) return {};
  const std::vector<std::filesystem::path> found = installs::list_miopens(driver.path);
  // If there is none, the error then names the place where it belongs.
  if (found.empty()) return {std::filesystem::path(driver.path).replace_filename("libMIOpen.so.1")};
  return {found.begin(), found.end()};
}

// A filter is an ordinary tensor, whose layout MIOpen reads from its strides.
void set_filter(const DnnLibrary& dnn, miopenTensorDescriptor_t descriptor, const RocmEpDnnTensor& filter) {
  ROCM_EP_CALL(dnn, miopenSetTensorDescriptor, descriptor, dnn_type(filter.element_type), filter.rank, filter.dims,
               strides_of(filter).data());
}

// miopenConvolution is a cross-correlation. The type comes from the tensors.
void set_convolution(const DnnLibrary& dnn, miopenConvolutionDescriptor_t descriptor,
                     const RocmEpDnnConvolution& convolution, bool) {
  ROCM_EP_CALL(dnn, miopenInitConvolutionNdDescriptor, descriptor, convolution.spatial_rank, convolution.pads,
               convolution.strides, convolution.dilations, miopenConvolution);
}

void set_dropout(const DnnLibrary& dnn, miopenDropoutDescriptor_t descriptor, miopenHandle_t handle, float ratio,
                 void* states, size_t bytes, std::uint64_t seed) {
  constexpr bool kUsesMask = false, kEvolvesState = false;
  ROCM_EP_CALL(dnn, miopenSetDropoutDescriptor, descriptor, handle, ratio, states, bytes, seed, kUsesMask,
               kEvolvesState, MIOPEN_RNG_PSEUDO_XORWOW);
}

// The input's size comes later, from its tensor.
void set_rnn(const DnnLibrary& dnn, miopenRNNDescriptor_t descriptor, const RocmEpDnnRnn& rnn, RnnModes modes,
             miopenDropoutDescriptor_t dropout, bool) {
  ROCM_EP_CALL(dnn, miopenSetRNNDescriptor_V2, descriptor, rnn.hidden_size, rnn.layers, dropout, miopenRNNlinear,
               modes.direction, modes.cell, modes.bias, miopenRNNdefault, modes.type);
}

// One answer covers every algorithm, and the filter comes before the input. The search skips what does not fit.
size_t size_search_workspace(const DnnLibrary& dnn, const ConvolutionCall& call, size_t limit) {
  size_t bytes = 0;
  ROCM_EP_CALL(dnn, miopenConvolutionForwardGetWorkSpaceSize, call.handle, call.filter, call.input, call.convolution,
               call.output, &bytes);
  return std::min(bytes, limit);
}

// It also readies the handle: without it, miopenConvolutionForward fails. Answers from its database may need more
// workspace than was offered.
std::optional<ConvolutionAlgorithm> find_algorithm(const DnnLibrary& dnn, const ConvolutionCall& call,
                                                   const DnnOptions& options) {
  std::array<miopenConvAlgoPerf_t, 5> results{};  // one for each kind of algorithm
  int count = 0;
  ROCM_EP_CALL(dnn, miopenFindConvolutionForwardAlgorithm, call.handle, call.input, call.x, call.filter, call.w,
               call.convolution, call.output, call.y, results.size(), &count, results.data(), call.workspace,
               call.workspace_bytes, options.exhaustive_search);
  for (const auto& result : std::span(results).first(count)) {
    if (result.memory <= call.workspace_bytes) return ConvolutionAlgorithm{result.fwd_algo, result.memory};
  }
  return std::nullopt;
}

// In two dimensions MIOpen allows no other scaling than 1 and 0.
void run_convolution(const DnnLibrary& dnn, const ConvolutionCall& call, int algorithm) {
  static constexpr float kFloats[] = {0, 1};
  static constexpr double kDoubles[] = {0, 1};
  const auto scale = [&](int value) {
    return call.type == miopenDouble ? static_cast<const void*>(&kDoubles[value]) : &kFloats[value];
  };
  ROCM_EP_CALL(dnn, miopenConvolutionForward, call.handle, scale(1), call.input, call.x, call.filter, call.w,
               call.convolution, algorithm, scale(0), call.output, call.y, call.workspace, call.workspace_bytes);
}

}  // namespace rocm_ep::platform
