// Stands in for MIOpen on the emulated device. It computes real convolutions, and enforces the calling rules that
// MIOpen 3.3's source shows. Each rule names the function there that it was read from.
//
// MIOPEN_STAND_IN_LOG names a file that gets a line for each call of note. MIOPEN_STAND_IN_FAULT is one of
// "search", "forward" and "dropout", which make that call fail, "wrong" and "slow".
#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

namespace {

enum Status { kSuccess = 0, kBadParm = 3, kNotImplemented = 6, kUnknownError = 7 };
enum Type { kHalf = 0, kFloat = 1 };
enum Algorithm { kGemm = 0, kDirect = 1 };
constexpr size_t kStateBytes = 4096;

struct Tensor {
  int type = kFloat;
  std::vector<int> dims, strides;

  size_t elements() const { return std::accumulate(dims.begin(), dims.end(), size_t{1}, std::multiplies{}); }
  size_t bytes() const { return elements() * (type == kHalf ? 2 : 4); }
};

struct Convolution {
  std::vector<int> pads, strides, dilations;
  int groups = 1;
};

struct Handle {
  void* stream = nullptr;
  std::map<std::vector<int>, std::vector<int>> invokers;  // the algorithms that a search has readied, by problem
};

struct Performance {
  int algorithm;
  float time;
  size_t memory;
};

struct Dropout {};

bool has_fault(const std::string& name) {
  const char* const fault = std::getenv("MIOPEN_STAND_IN_FAULT");
  return fault && fault == name;
}

template <class... Values>
void note(const char* format, Values... values) {
  if (const char* const path = std::getenv("MIOPEN_STAND_IN_LOG")) {
    FILE* const file = std::fopen(path, "a");
    std::fprintf(file, format, values...);
    std::fclose(file);
  }
}

// The emulated HIP runtime that has this as device memory, or null. A process may hold several.
void* runtime_of(const void* address) {
  std::vector<std::string> names;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* found) {
        static_cast<std::vector<std::string>*>(found)->push_back(library->dlpi_name);
        return 0;
      },
      &names);
  for (const std::string& name : names) {
    void* const library = name.starts_with("/proc/self/fd/") ? dlopen(name.c_str(), RTLD_NOW | RTLD_NOLOAD) : nullptr;
    const auto ask = library ? (int (*)(int*, int, const void*))dlsym(library, "hipPointerGetAttribute") : nullptr;
    if (!ask) continue;
    constexpr int kMemoryType = 2, kDevice = 2;
    if (int type = 0; ask(&type, kMemoryType, address) == 0 && type == kDevice) return library;
    ((int (*)())dlsym(library, "hipGetLastError"))();
  }
  return nullptr;
}

// In the stream's order. The runtime checks the range and the stream.
bool copy(void* runtime, const char* function, const void* to, const void* from, size_t bytes, void* stream) {
  return ((int (*)(const void*, const void*, size_t, void*))dlsym(runtime, function))(to, from, bytes, stream) == 0 &&
         ((int (*)(void*))dlsym(runtime, "hipStreamSynchronize"))(stream) == 0;
}

bool overwrite(const void* address, size_t bytes, void* stream) {
  void* const runtime = runtime_of(address);
  return runtime && copy(runtime, "hipMemcpyHtoDAsync", address, std::vector<char>(bytes, -1).data(), bytes, stream);
}

std::vector<int> problem_of(const Tensor& x, const Tensor& w, const Convolution& c, const Tensor& y) {
  std::vector<int> key{x.type, c.groups};
  for (const auto& part : {x.dims, x.strides, w.dims, w.strides, y.dims, c.pads, c.strides, c.dilations}) {
    key.insert(key.end(), part.begin(), part.end());
  }
  return key;
}

// ValidateTensors, ValidateGroupCount, and GetForwardOutputTensor. The stand-in has only two spatial axes.
Status validate(const Tensor& x, const Tensor& w, const Convolution& c, const Tensor& y) {
  if (x.dims.size() != 4 || w.dims.size() != 4 || y.dims.size() != 4 || c.pads.size() != 2) return kBadParm;
  if (x.type != y.type || x.type != w.type) return kBadParm;
  if (x.dims[1] != w.dims[1] * c.groups || w.dims[0] % c.groups || y.dims[1] != w.dims[0]) return kBadParm;
  for (int axis = 0; axis < 2; ++axis) {
    const int reach = (w.dims[axis + 2] - 1) * c.dilations[axis] + 1;
    if (y.dims[axis + 2] != (x.dims[axis + 2] + 2 * c.pads[axis] - reach) / c.strides[axis] + 1) return kBadParm;
  }
  return x.type == kHalf || x.type == kFloat ? kSuccess : kNotImplemented;
}

// ValidateWorkspace.
bool is_valid_workspace(const void* address, size_t bytes) { return (address == nullptr) == (bytes == 0); }

// ProblemDescription::IsLayoutDefault, which the GEMM solvers demand.
bool is_channels_first(const Tensor& t) { return std::ranges::is_sorted(t.strides, std::greater{}); }

// As much as an im2col matrix takes, or none where there is no GEMM.
size_t gemm_workspace(const Tensor& x, const Tensor& w, const Tensor& y) {
  if (!std::ranges::all_of(std::vector{x, w, y}, is_channels_first)) return 0;
  return y.bytes() / y.dims[1] * x.dims[1] * w.dims[2] * w.dims[3];
}

template <class T>
bool convolve(const Handle& handle, const Tensor& xd, const void* x, const Tensor& wd, const void* w,
              const Convolution& c, const Tensor& yd, void* y) {
  void* const runtime = runtime_of(x);
  std::vector<T> input(xd.elements()), filter(wd.elements()), output(yd.elements());
  if (!runtime || !copy(runtime, "hipMemcpyDtoHAsync", input.data(), x, xd.bytes(), handle.stream) ||
      !copy(runtime, "hipMemcpyDtoHAsync", filter.data(), w, wd.bytes(), handle.stream)) {
    return false;
  }
  const auto at = [](const Tensor& t, int n, int channel, int row, int column) {
    return n * t.strides[0] + channel * t.strides[1] + row * t.strides[2] + column * t.strides[3];
  };
  const bool flips = has_fault("wrong");
  for (size_t i = 0; i < output.size(); ++i) {
    const int q = i % yd.dims[3], p = i / yd.dims[3] % yd.dims[2], k = i / yd.dims[3] / yd.dims[2] % yd.dims[1];
    const int n = i / yd.dims[3] / yd.dims[2] / yd.dims[1], first = k / (wd.dims[0] / c.groups) * wd.dims[1];
    float sum = 0;
    for (int r = 0; r < wd.dims[2]; ++r) {
      for (int s = 0; s < wd.dims[3]; ++s) {
        const int row = p * c.strides[0] + r * c.dilations[0] - c.pads[0];
        const int column = q * c.strides[1] + s * c.dilations[1] - c.pads[1];
        if (row < 0 || row >= xd.dims[2] || column < 0 || column >= xd.dims[3]) continue;
        for (int channel = 0; channel < wd.dims[1]; ++channel) {
          sum += float(input[at(xd, n, first + channel, row, column)]) *
                 float(filter[at(wd, k, channel, flips ? wd.dims[2] - 1 - r : r, s)]);
        }
      }
    }
    output[at(yd, n, k, p, q)] = T(sum);
  }
  return copy(runtime, "hipMemcpyHtoDAsync", y, output.data(), yd.bytes(), handle.stream);
}

}  // namespace

#define API extern "C" __attribute__((visibility("default")))
#define OWNED(name, Type)                      \
  API Status miopenCreate##name(void** made) { \
    note("create %s\n", #Type);                \
    *made = new Type;                          \
    return kSuccess;                           \
  }                                            \
  API Status miopenDestroy##name(void* made) { \
    note("destroy %s\n", #Type);               \
    delete static_cast<Type*>(made);           \
    return kSuccess;                           \
  }
OWNED(, Handle)
OWNED(TensorDescriptor, Tensor)
OWNED(ConvolutionDescriptor, Convolution)
OWNED(DropoutDescriptor, Dropout)
OWNED(RNNDescriptor, int)

API const char* miopenGetErrorString(int status) {
  if (status == kNotImplemented) return "miopenStatusNotImplemented";
  return status == kBadParm ? "miopenStatusBadParm" : "miopenStatusUnknownError";
}

API Status miopenSetStream(void* handle, void* stream) {
  static_cast<Handle*>(handle)->stream = stream;
  return kSuccess;
}

API Status miopenGetStream(void* handle, void** stream) {
  *stream = static_cast<Handle*>(handle)->stream;
  return kSuccess;
}

// TensorDescriptor::CheckArgsAndInit.
API Status miopenSetTensorDescriptor(void* tensor, int type, int rank, const int* dims, const int* strides) {
  if (rank < 1 || *std::min_element(dims, dims + rank) < 1 || *std::min_element(strides, strides + rank) < 1) {
    return kBadParm;
  }
  *static_cast<Tensor*>(tensor) = {type, {dims, dims + rank}, {strides, strides + rank}};
  return kSuccess;
}

// ConvolutionDescriptor's constructor.
// Mode 1, which is cuDNN's cross-correlation, is a transposed convolution here. This resets the groups.
API Status miopenInitConvolutionNdDescriptor(void* convolution, int rank, const int* pads, const int* strides,
                                             const int* dilations, int mode) {
  if (mode != 0) return kNotImplemented;
  for (int axis = 0; axis < rank; ++axis) {
    if (pads[axis] < 0 || strides[axis] < 1 || dilations[axis] < 1) return kBadParm;
  }
  *static_cast<Convolution*>(convolution) = {
      {pads, pads + rank}, {strides, strides + rank}, {dilations, dilations + rank}};
  return kSuccess;
}

API Status miopenSetConvolutionGroupCount(void* convolution, int groups) {
  static_cast<Convolution*>(convolution)->groups = groups;
  return kSuccess;
}

#define OPERANDS                                                                        \
  Handle& handle = *static_cast<Handle*>(raw_handle);                                   \
  const Tensor &xd = *static_cast<Tensor*>(input), &wd = *static_cast<Tensor*>(filter); \
  const Tensor& yd = *static_cast<Tensor*>(output);                                     \
  const Convolution& c = *static_cast<Convolution*>(convolution);                       \
  if (const Status status = validate(xd, wd, c, yd)) return status;                     \
  if (!handle.stream) return kBadParm; /* not MIOpen's rule but ours: work must be on the provider's stream */

// GetWorkSpaceSizeGEMM, which leaves out dilated convolutions.
API Status miopenConvolutionForwardGetWorkSpaceSize(void* raw_handle, void* filter, void* input, void* convolution,
                                                    void* output, size_t* bytes) {
  OPERANDS
  *bytes = std::ranges::max(c.dilations) > 1 ? 0 : gemm_workspace(xd, wd, yd);
  return kSuccess;
}

// FindConvFwdAlgorithm. It runs on the real buffers, and skips an algorithm whose workspace does not fit.
API Status miopenFindConvolutionForwardAlgorithm(void* raw_handle, void* input, const void* x, void* filter,
                                                 const void* w, void* convolution, void* output, void* y, int wanted,
                                                 int* count, Performance* results, void* workspace, size_t bytes,
                                                 bool exhaustive) {
  OPERANDS
  note("search exhaustive=%d workspace=%zu\n", exhaustive, bytes);
  if (!x || !w || !y || !count || !results || wanted < 1 || !is_valid_workspace(workspace, bytes)) return kBadParm;
  if (has_fault("search") || !overwrite(y, yd.bytes(), handle.stream)) return kUnknownError;
  std::vector<Performance> found{{kDirect, 2, 0}};
  if (const size_t needed = gemm_workspace(xd, wd, yd); needed && needed <= bytes)
    found.insert(found.begin(), {kGemm, 1, needed});
  for (*count = 0; *count < std::min<int>(wanted, found.size()); ++*count) {
    results[*count] = found[*count];
    handle.invokers[problem_of(xd, wd, c, yd)].push_back(found[*count].algorithm);
  }
  return kSuccess;
}

// ConvolutionForward and ValidateAlphaBeta.
API Status miopenConvolutionForward(void* raw_handle, const float* alpha, void* input, const void* x, void* filter,
                                    const void* w, void* convolution, int algorithm, const float* beta, void* output,
                                    void* y, void* workspace, size_t bytes) {
  OPERANDS
  note("forward algorithm=%d workspace=%zu\n", algorithm, bytes);
  note("address %p\n", workspace);
  note("layout %s\n", is_channels_first(xd) ? "NCHW" : "NHWC");
  if (!x || !w || !y || !is_valid_workspace(workspace, bytes)) return kBadParm;
  if (*alpha != 1 || *beta != 0) return kNotImplemented;
  if (has_fault("forward") || !std::ranges::count(handle.invokers[problem_of(xd, wd, c, yd)], algorithm)) {
    return kUnknownError;
  }
  if (algorithm == kGemm && (bytes < gemm_workspace(xd, wd, yd) || !overwrite(workspace, bytes, handle.stream))) {
    return kUnknownError;
  }
  if (has_fault("slow")) std::this_thread::sleep_for(std::chrono::milliseconds(100));
  const auto run = xd.type == kHalf ? convolve<_Float16> : convolve<float>;
  return run(handle, xd, x, wd, w, c, yd, y) ? kSuccess : kUnknownError;
}

API Status miopenDropoutGetStatesSize(void*, size_t* bytes) {
  *bytes = kStateBytes;
  return kSuccess;
}

// It seeds the states at once, with a kernel.
API Status miopenSetDropoutDescriptor(void*, void* handle, float, void* states, size_t bytes,
                                      unsigned long long, bool, bool, int generator) {
  if (generator != 0 || bytes < kStateBytes) return kBadParm;
  if (has_fault("dropout")) return kUnknownError;
  return overwrite(states, bytes, static_cast<Handle*>(handle)->stream) ? kSuccess : kUnknownError;
}

// RNNDescriptor's constructor. cuDNN's value for two biases, 2, is not one of MIOpen's.
API Status miopenSetRNNDescriptor_V2(void*, int hidden, int layers, void* dropout, int input, int direction, int cell,
                                     int bias, int algorithm, int type) {
  note("rnn hidden=%d layers=%d direction=%d cell=%d bias=%d\n", hidden, layers, direction, cell, bias);
  const bool is_valid = hidden >= 0 && layers >= 0 && cell >= 0 && cell <= 3 && (type == kFloat || type == kHalf) &&
                        ((input | direction | bias | algorithm) & ~1) == 0;
  return is_valid && dropout ? kSuccess : kBadParm;
}
