#include <algorithm>

#include "dnn_context.h"
#include "error.h"
#include "installs.h"

namespace rocm_ep::platform {
namespace {

// MIOpen's GEMM solver can dilate, but its estimate of the workspace then leaves out the matrix of an image's patches.
size_t size_dilated_patches(const ConvolutionCall& call, size_t limit) {
  const auto& [convolution, input, filter] = call.shape;
  const auto dilations = std::span(convolution.dilations).first(convolution.spatial_rank);
  if (input.channels_last || std::ranges::max(dilations) == 1) return 0;
  const RocmEpDnnTensor output = output_of(convolution, input, filter);
  double bytes = (call.type == miopenFloat ? 4.0 : 2.0) * input.dims[1];
  for (int axis = 2; axis < input.rank; ++axis) bytes = bytes * filter.dims[axis] * output.dims[axis];
  return bytes <= limit ? static_cast<size_t>(bytes) : 0;
}

}  // namespace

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
                 void* states, size_t bytes, std::uint64_t seed) try {
  constexpr bool kUsesMask = false, kEvolvesState = false;
  ROCM_EP_CALL(dnn, miopenSetDropoutDescriptor, descriptor, handle, ratio, states, bytes, seed, kUsesMask,
               kEvolvesState, MIOPEN_RNG_PSEUDO_XORWOW);
} catch (const Error& error) {
  fail(error.status, error.what(), " Check that rocRAND's headers are installed: MIOpen compiles a kernel with them.");
}

// The input's size comes later, from its tensor.
void set_rnn(const DnnLibrary& dnn, miopenRNNDescriptor_t descriptor, const RocmEpDnnRnn& rnn, RnnModes modes,
             miopenDropoutDescriptor_t dropout, bool) {
  ROCM_EP_CALL(dnn, miopenSetRNNDescriptor_V2, descriptor, rnn.hidden_size, rnn.layers, dropout, miopenRNNlinear,
               modes.direction, modes.cell, modes.bias, miopenRNNdefault, modes.type);
}

// One answer should cover every algorithm, and the filter comes before the input. The search skips what does not fit.
size_t size_search_workspace(const DnnLibrary& dnn, const ConvolutionCall& call, size_t limit) {
  if (call.type == miopenDouble) fail(ROCM_EP_INVALID_INPUT, "MIOpen has no convolution in float64. Use float32.");
  size_t bytes = 0;
  ROCM_EP_CALL(dnn, miopenConvolutionForwardGetWorkSpaceSize, call.handle, call.filter, call.input, call.convolution,
               call.output, &bytes);
  return std::clamp(bytes, size_dilated_patches(call, limit), limit);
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
  static constexpr float kZero = 0, kOne = 1;
  ROCM_EP_CALL(dnn, miopenConvolutionForward, call.handle, &kOne, call.input, call.x, call.filter, call.w,
               call.convolution, algorithm, &kZero, call.output, call.y, call.workspace, call.workspace_bytes);
}

}  // namespace rocm_ep::platform
