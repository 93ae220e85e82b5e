// The extension interface of rocm_ep_dnn.h.
#include <memory>

#include "dnn_context.h"
#include "provider.h"
#include "queue.h"

struct RocmEpDescriptor {
  const rocm_ep::Gpu& gpu;
  std::shared_ptr<void> owner;  // an Owned of any kind of descriptor
  void* native;
  bool is_dropout;
};

namespace rocm_ep::extension {
namespace {

CUstream choose_stream(const RocmEpProvider& provider, RocmEpStream* stream) {
  if (!stream) stream = provider.options.user_stream;
  return stream ? native_stream(stream) : provider.device.stream;
}

template <class Describe>
RocmEpStatus create(RocmEpProvider* provider, RocmEpDescriptor** made, Describe describe) {
  return on_device(provider->device, [&] {
    auto owned = describe(DnnLibrary::load(provider->device.driver));
    const auto native = owned.get();
    *made = new RocmEpDescriptor{provider->device, std::make_shared<decltype(owned)>(std::move(owned)), native,
                                 std::is_same_v<decltype(owned), Owned<cudnnDropoutDescriptor_t>>};
  });
}

RocmEpStatus find_function(RocmEpProvider* provider, const char* name, void** function) {
  return guarded([&] { *function = DnnLibrary::load(provider->device.driver).find(name); });
}

RocmEpStatus get_handle(RocmEpProvider* provider, RocmEpStream* stream, void** handle) {
  return on_device(provider->device, [&] {
    *handle = DnnContext::of_this_thread(provider->device).handle_on(choose_stream(*provider, stream));
  });
}

RocmEpStatus map_type(int32_t element_type, int32_t* library_type) {
  return guarded([&] { *library_type = dnn_type(element_type); });
}

RocmEpStatus create_tensor(RocmEpProvider* provider, const RocmEpDnnTensor* tensor, RocmEpDescriptor** made) {
  return create(provider, made, [&](const DnnLibrary& dnn) { return describe_tensor(dnn, *tensor); });
}

RocmEpStatus create_filter(RocmEpProvider* provider, const RocmEpDnnTensor* filter, RocmEpDescriptor** made) {
  return create(provider, made, [&](const DnnLibrary& dnn) { return describe_filter(dnn, *filter); });
}

RocmEpStatus create_convolution(RocmEpProvider* provider, const RocmEpDnnConvolution* convolution,
                                RocmEpDescriptor** made) {
  return create(provider, made, [&](const DnnLibrary& dnn) {
    return describe_convolution(dnn, *convolution, provider->options.dnn.use_tf32);
  });
}

RocmEpStatus create_dropout(RocmEpProvider* provider, float ratio, uint64_t seed, RocmEpDescriptor** made) {
  return create(provider, made, [&](const DnnLibrary& dnn) {
    const auto handle = DnnContext::of_this_thread(provider->device).handle_on(choose_stream(*provider, nullptr));
    return describe_dropout(dnn, provider->device, handle, ratio, seed);
  });
}

RocmEpStatus create_rnn(RocmEpProvider* provider, const RocmEpDnnRnn* rnn, RocmEpDescriptor** made) {
  return create(provider, made, [&](const DnnLibrary& dnn) {
    if (!rnn->dropout || !rnn->dropout->is_dropout) {
      fail(ROCM_EP_INVALID_INPUT, "An RNN needs a descriptor from create_dropout. For no dropout, give it ratio 0.");
    }
    const auto dropout = static_cast<cudnnDropoutDescriptor_t>(rnn->dropout->native);
    return describe_rnn(dnn, *rnn, dropout, provider->options.dnn.use_tf32);
  });
}

void* native(const RocmEpDescriptor* descriptor) { return descriptor->native; }

void destroy(RocmEpDescriptor* descriptor) {
  if (descriptor) on_device(descriptor->gpu, [&] { delete descriptor; });
}

RocmEpStatus convolve(RocmEpProvider* provider, RocmEpStream* stream, const RocmEpDnnConvolution* convolution,
                      const RocmEpDnnTensor* input, const void* x, const RocmEpDnnTensor* filter, const void* w,
                      void* y) {
  return on_device(provider->device, [&] {
    DnnContext::of_this_thread(provider->device)
        .convolve({*convolution, *input, *filter}, provider->options.dnn, x, w, y, choose_stream(*provider, stream));
  });
}

constexpr RocmEpDnnApi kDnnApi = {
    .version = ROCM_EP_DNN_VERSION,
    .library_name = platform::kDnnName,
    .find_function = find_function,
    .get_handle = get_handle,
    .map_type = map_type,
    .create_tensor = create_tensor,
    .create_filter = create_filter,
    .create_convolution = create_convolution,
    .create_dropout = create_dropout,
    .create_rnn = create_rnn,
    .native = native,
    .destroy = destroy,
    .convolve = convolve,
};

}  // namespace
}  // namespace rocm_ep::extension

const RocmEpDnnApi* rocm_ep_get_dnn_api(uint32_t version) {
  return version == ROCM_EP_DNN_VERSION ? &rocm_ep::extension::kDnnApi : nullptr;
}
