// Calls MIOpen, or cuDNN, with the provider's handle and descriptors. It links no GPU library.
//
//   c++ -std=c++17 extension.cpp -I"$(python -c 'import rocm_ep; print(rocm_ep.get_include())')" -ldl -o extension
//   ./extension "$(dirname "$(python -c 'import rocm_ep; print(rocm_ep.get_library_path())')")/librocm_ep_rocm.so"
#include <dlfcn.h>
#include <rocm_ep_dnn.h>

#include <cstdio>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

constexpr int32_t kFloat = 1;  // ONNX's number

const RocmEpProviderApi* api;
const RocmEpDnnApi* dnn;
RocmEpProvider* provider;

using Descriptor = std::unique_ptr<RocmEpDescriptor, void (*)(RocmEpDescriptor*)>;
using Buffer = std::unique_ptr<void, void (*)(void*)>;

void check(RocmEpStatus status) {
  if (status != ROCM_EP_OK) throw std::runtime_error(api->last_error());
}

template <class Create, class... Arguments>
Descriptor make(Create create, Arguments... arguments) {
  RocmEpDescriptor* made = nullptr;
  check(create(provider, arguments..., &made));
  return {made, dnn->destroy};
}

Buffer upload(const std::vector<float>& values) {
  void* address = nullptr;
  const size_t bytes = values.size() * sizeof(float);
  check(api->allocate(provider, bytes, ROCM_EP_MEMORY_DEVICE, &address));
  Buffer buffer(address, [](void* owned) { api->deallocate(provider, owned); });
  check(api->copy(provider, address, ROCM_EP_MEMORY_DEVICE, values.data(), ROCM_EP_MEMORY_HOST, bytes, nullptr));
  return buffer;
}

void print(const char* title, const Buffer& buffer) {
  float values[4];
  check(api->synchronize_stream(provider, nullptr));
  check(api->copy(provider, values, ROCM_EP_MEMORY_HOST, buffer.get(), ROCM_EP_MEMORY_DEVICE, sizeof values, nullptr));
  std::printf("%s: %.0f %.0f %.0f %.0f\n", title, values[0], values[1], values[2], values[3]);
}

// An extension that has the library's header would take the function's type from there.
template <class... Arguments>
void call(const char* name, Arguments... arguments) {
  void* function = nullptr;
  check(dnn->find_function(provider, name, &function));
  if (const int status = reinterpret_cast<int (*)(Arguments...)>(function)(arguments...)) {
    throw std::runtime_error(std::string(name) + " returned " + std::to_string(status));
  }
}

void convolve() {
  const RocmEpDnnTensor image{kFloat, false, 4, {1, 1, 3, 3}}, square{kFloat, false, 4, {1, 1, 2, 2}};
  const RocmEpDnnConvolution window{kFloat, 2, {0, 0}, {1, 1}, {1, 1}, 1};
  const Descriptor owners[] = {make(dnn->create_tensor, &image), make(dnn->create_filter, &square),
                               make(dnn->create_convolution, &window), make(dnn->create_tensor, &square)};
  void *const input = dnn->native(owners[0].get()), *const filter = dnn->native(owners[1].get());
  void *const convolution = dnn->native(owners[2].get()), *const output = dnn->native(owners[3].get());

  const std::vector<float> zeros(4);
  const Buffer x = upload({1, 2, 3, 4, 5, 6, 7, 8, 9}), w = upload({1, 10, 100, 1000}), y = upload(zeros);
  void *handle = nullptr, *const no_workspace = nullptr;
  check(dnn->get_handle(provider, nullptr, &handle));
  const float one = 1, zero = 0;
  if (std::string(dnn->library_name) == "MIOpen") {
    struct {
      int algorithm;
      float time;
      size_t memory;
    } best{};
    int count = 0;
    call("miopenFindConvolutionForwardAlgorithm", handle, input, x.get(), filter, w.get(), convolution, output, y.get(),
         1, &count, &best, no_workspace, size_t{0}, false);
    call("miopenConvolutionForward", handle, &one, input, x.get(), filter, w.get(), convolution, best.algorithm, &zero,
         output, y.get(), no_workspace, size_t{0});
  } else {
    const int implicit_gemm = 0;
    call("cudnnConvolutionForward", handle, &one, input, x.get(), filter, w.get(), convolution, implicit_gemm,
         no_workspace, size_t{0}, &zero, output, y.get());
  }
  print("through the descriptors", y);

  // The same in one call, which also caches the algorithm and manages the workspace.
  const Buffer again = upload(zeros);
  check(dnn->convolve(provider, nullptr, &window, &image, x.get(), &square, w.get(), again.get()));
  print("through convolve", again);
}

void describe_lstm() {
  const Descriptor dropout = make(dnn->create_dropout, 0.1f, uint64_t{42});
  const RocmEpDnnRnn lstm{kFloat, ROCM_EP_LSTM, 16, 32, 2, true, true, dropout.get()};
  const Descriptor rnn = make(dnn->create_rnn, &lstm);
  std::printf("made a dropout and an LSTM\n");
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 2) throw std::runtime_error("Give the path of librocm_ep_rocm.so or librocm_ep_cuda.so.");
  void* const library = dlopen(arguments[1], RTLD_NOW);
  if (!library) throw std::runtime_error(dlerror());
  api = reinterpret_cast<decltype(&rocm_ep_get_provider_api)>(dlsym(library, "rocm_ep_get_provider_api"))(
      ROCM_EP_ABI_VERSION);
  dnn = reinterpret_cast<decltype(&rocm_ep_get_dnn_api)>(dlsym(library, "rocm_ep_get_dnn_api"))(ROCM_EP_DNN_VERSION);
  if (!dnn || api->abi_version != ROCM_EP_ABI_VERSION) throw std::runtime_error("Rebuild with this version's headers.");

  static const RocmEpHost no_compiler{};
  const RocmEpOption exact{"use_tf32", "0"};
  check(api->open(&no_compiler, &exact, 1, &provider));
  convolve();
  describe_lstm();
  api->close(provider);
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
