#include "dnn_descriptors.h"

#include <climits>
#include <memory>

#include "error.h"

// Calls a Create function, and gives the owner of what it made.
#define ROCM_EP_CREATE(dnn, create, destroy) create_owned(dnn, (dnn).create, #create, (dnn).destroy)

namespace rocm_ep {
namespace {

template <class Handle>
Owned<Handle> create_owned(const DnnLibrary& dnn, cudnnStatus_t (*create)(Handle*), const char* name,
                           cudnnStatus_t (*destroy)(Handle)) {
  Handle handle = nullptr;
  dnn.check(create(&handle), name);
  return {handle, destroy};
}

void check_tensor(const RocmEpDnnTensor& tensor) {
  if (tensor.rank < 4 || tensor.rank > 5) {
    fail(ROCM_EP_INVALID_INPUT, "A tensor's descriptor needs rank 4 or 5, not ", tensor.rank, ". Add axes of size 1.");
  }
  std::int64_t elements = 1;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.dims[axis] < 1 || (elements *= tensor.dims[axis]) > INT_MAX) {
      fail(ROCM_EP_INVALID_INPUT, platform::kDnnName, " takes tensors of 1 to ", INT_MAX, " elements, and axis ", axis,
           " has size ", tensor.dims[axis], ".");
    }
  }
}

void check_convolution(const RocmEpDnnConvolution& convolution) {
  bool is_valid = convolution.spatial_rank >= 2 && convolution.spatial_rank <= 3 && convolution.groups >= 1;
  for (int axis = 0; is_valid && axis < convolution.spatial_rank; ++axis) {
    is_valid = convolution.pads[axis] >= 0 && convolution.strides[axis] >= 1 && convolution.dilations[axis] >= 1;
  }
  if (!is_valid) {
    fail(ROCM_EP_INVALID_INPUT, "A convolution needs 2 or 3 spatial axes, pads of at least 0, and strides, dilations ",
         "and groups of at least 1.");
  }
}

}  // namespace

int dnn_type(std::int32_t element_type) {
  // clang-format off
  switch (element_type) {  // ONNX's numbers
    case 1: return CUDNN_DATA_FLOAT;
    case 3: return CUDNN_DATA_INT8;
    case 6: return CUDNN_DATA_INT32;
    case 10: return CUDNN_DATA_HALF;
    case 11: return CUDNN_DATA_DOUBLE;
    case 16: return CUDNN_DATA_BFLOAT16;
  }
  // clang-format on
  fail(ROCM_EP_INVALID_INPUT, platform::kDnnName, " has no equal of element type ", element_type,
       ". Use float32, float16, bfloat16, float64, int8 or int32.");
}

std::array<int, 5> strides_of(const RocmEpDnnTensor& tensor) {
  std::array<int, 5> strides{};
  int stride = 1;
  const auto place = [&](int axis) { strides[axis] = std::exchange(stride, stride * tensor.dims[axis]); };
  if (tensor.channels_last) place(1);
  for (int axis = tensor.rank - 1; axis >= 2; --axis) place(axis);
  if (!tensor.channels_last) place(1);
  place(0);
  return strides;
}

RocmEpDnnTensor output_of(const RocmEpDnnConvolution& convolution, const RocmEpDnnTensor& input,
                          const RocmEpDnnTensor& filter) {
  check_convolution(convolution);
  for (const RocmEpDnnTensor& operand : {input, filter}) {
    check_tensor(operand);
    if (operand.rank != convolution.spatial_rank + 2 || operand.element_type != convolution.element_type ||
        !operand.channels_last != !input.channels_last) {
      fail(ROCM_EP_INVALID_INPUT, "A convolution, its input and its filter must agree in rank, type and layout.");
    }
  }
  if (input.dims[1] != std::int64_t{filter.dims[1]} * convolution.groups || filter.dims[0] % convolution.groups) {
    fail(ROCM_EP_INVALID_INPUT, "An input of ", input.dims[1], " channels does not fit ", filter.dims[0],
         " filters of ", filter.dims[1], " channels in ", convolution.groups, " groups.");
  }
  RocmEpDnnTensor output = input;
  output.dims[1] = filter.dims[0];
  for (int axis = 0; axis < convolution.spatial_rank; ++axis) {
    const std::int64_t reach = (filter.dims[axis + 2] - std::int64_t{1}) * convolution.dilations[axis] + 1;
    const std::int64_t room = input.dims[axis + 2] + std::int64_t{2} * convolution.pads[axis] - reach;
    if (room < 0 || room >= INT_MAX)
      fail(ROCM_EP_INVALID_INPUT, "A window of ", reach, " does not fit its padded input.");
    output.dims[axis + 2] = static_cast<int>(room / convolution.strides[axis] + 1);
  }
  return output;
}

Owned<cudnnTensorDescriptor_t> describe_tensor(const DnnLibrary& dnn, const RocmEpDnnTensor& tensor) {
  check_tensor(tensor);
  auto owned = ROCM_EP_CREATE(dnn, cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
  ROCM_EP_CALL(dnn, cudnnSetTensorNdDescriptor, owned.get(), dnn_type(tensor.element_type), tensor.rank, tensor.dims,
               strides_of(tensor).data());
  return owned;
}

Owned<cudnnFilterDescriptor_t> describe_filter(const DnnLibrary& dnn, const RocmEpDnnTensor& filter) {
  check_tensor(filter);
  auto owned = ROCM_EP_CREATE(dnn, cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor);
  platform::set_filter(dnn, owned.get(), filter);
  return owned;
}

Owned<cudnnConvolutionDescriptor_t> describe_convolution(const DnnLibrary& dnn, const RocmEpDnnConvolution& convolution,
                                                         bool use_tf32) {
  check_convolution(convolution);
  auto owned = ROCM_EP_CREATE(dnn, cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor);
  platform::set_convolution(dnn, owned.get(), convolution, use_tf32);
  ROCM_EP_CALL(dnn, cudnnSetConvolutionGroupCount, owned.get(), convolution.groups);
  return owned;
}

Owned<cudnnDropoutDescriptor_t> describe_dropout(const DnnLibrary& dnn, const Gpu& gpu, cudnnHandle_t handle,
                                                 float ratio, std::uint64_t seed) {
  if (!(ratio >= 0 && ratio < 1)) fail(ROCM_EP_INVALID_INPUT, "A dropout ratio must be in [0, 1), not ", ratio, ".");
  size_t bytes = 0;
  ROCM_EP_CALL(dnn, cudnnDropoutGetStatesSize, handle, &bytes);
  const auto states = std::make_shared<Owned<CUdeviceptr>>(gpu.allocate_from_driver(bytes));
  auto owned = ROCM_EP_CREATE(dnn, cudnnCreateDropoutDescriptor, cudnnDestroyDropoutDescriptor);
  platform::set_dropout(dnn, owned.get(), handle, ratio, reinterpret_cast<void*>(states->get()), bytes, seed);
  // A kernel seeds the states, and the descriptor may be used on another stream.
  gpu.driver.check(gpu.driver.cuCtxSynchronize(), ROCM_EP_NAME(cuCtxSynchronize));
  return {owned.release(), [&dnn, states](cudnnDropoutDescriptor_t made) { dnn.cudnnDestroyDropoutDescriptor(made); }};
}

Owned<cudnnRNNDescriptor_t> describe_rnn(const DnnLibrary& dnn, const RocmEpDnnRnn& rnn,
                                         cudnnDropoutDescriptor_t dropout, bool use_tf32) {
  constexpr int kCells[] = {CUDNN_RNN_RELU, CUDNN_RNN_TANH, CUDNN_LSTM, CUDNN_GRU};
  if (rnn.cell < 0 || rnn.cell > ROCM_EP_GRU || rnn.input_size < 1 || rnn.hidden_size < 1 || rnn.layers < 1) {
    fail(ROCM_EP_INVALID_INPUT, "An RNN needs a RocmEpDnnCell, and sizes and layers of at least 1.");
  }
  const RnnModes modes{dnn_type(rnn.element_type), kCells[rnn.cell],
                       rnn.bidirectional ? CUDNN_BIDIRECTIONAL : CUDNN_UNIDIRECTIONAL,
                       rnn.has_bias ? CUDNN_RNN_DOUBLE_BIAS : CUDNN_RNN_NO_BIAS};
  auto owned = ROCM_EP_CREATE(dnn, cudnnCreateRNNDescriptor, cudnnDestroyRNNDescriptor);
  platform::set_rnn(dnn, owned.get(), rnn, modes, dropout, use_tf32);
  return owned;
}

}  // namespace rocm_ep
