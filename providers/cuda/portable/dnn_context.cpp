#include "dnn_context.h"

#include <algorithm>

#include "error.h"

namespace rocm_ep {
namespace {

constexpr size_t kSmallWorkspaceBytes = size_t{32} << 20;
constexpr size_t kLargestWorkspaceBytes = size_t{1} << 30;  // an FFT can ask for more than a card has
constexpr size_t kMostPreparedShapes = 1024;

using DeviceKey = std::pair<const Driver*, int>;

// Never destroyed, since the library may have shut down by the time that a thread or the process ends.
struct AllContexts {
  std::mutex mutex;
  std::multimap<DeviceKey, DnnContext*> made, idle;
};

AllContexts& all_contexts() {
  static auto& all = *new AllContexts;
  return all;
}

struct ThreadContexts {
  ~ThreadContexts() {
    const std::lock_guard lock(all_contexts().mutex);
    all_contexts().idle.merge(held);
  }

  std::map<DeviceKey, DnnContext*> held;
};

std::vector<int> key_of(const ConvolutionShape& shape, const DnnOptions& options) {
  const RocmEpDnnConvolution& convolution = shape.convolution;
  std::vector<int> key{convolution.element_type, convolution.groups,        shape.input.channels_last,
                       options.use_tf32,         options.exhaustive_search, options.use_max_workspace};
  for (const int* values : {convolution.pads, convolution.strides, convolution.dilations}) {
    key.insert(key.end(), values, values + convolution.spatial_rank);
  }
  for (const int* dims : {shape.input.dims, shape.filter.dims}) key.insert(key.end(), dims, dims + shape.input.rank);
  return key;
}

}  // namespace

DnnContext& DnnContext::of_this_thread(const Gpu& gpu) {
  thread_local ThreadContexts own;
  const DeviceKey device{&gpu.driver, gpu.ordinal};
  if (const auto found = own.held.find(device); found != own.held.end()) return *found->second;
  AllContexts& all = all_contexts();
  const std::lock_guard lock(all.mutex);
  if (!all.idle.contains(device)) all.idle.insert(*all.made.emplace(device, new DnnContext(gpu)));
  return *own.held.insert(all.idle.extract(device)).position->second;
}

void DnnContext::free_workspaces(const Gpu& gpu) {
  const std::lock_guard lock(all_contexts().mutex);
  for (auto [entry, end] = all_contexts().made.equal_range({&gpu.driver, gpu.ordinal}); entry != end; ++entry) {
    const std::lock_guard in_use(entry->second->workspace_mutex_);
    entry->second->free_workspace();
  }
}

DnnContext::DnnContext(const Gpu& gpu) : library(DnnLibrary::load(gpu.driver)), gpu_(gpu) {
  ROCM_EP_CALL(library, cudnnCreate, &handle_);
}

// Binding is not free: MIOpen reads the device's properties again each time.
cudnnHandle_t DnnContext::handle_on(CUstream stream) {
  if (stream != stream_) ROCM_EP_CALL(library, cudnnSetStream, handle_, stream);
  stream_ = stream;
  return handle_;
}

void DnnContext::convolve(const ConvolutionShape& shape, const DnnOptions& options, const void* x, const void* w,
                          void* y, CUstream stream) {
  Prepared& prepared = prepare(shape, options);
  ConvolutionCall call{.shape = shape,
                       .handle = handle_on(stream),
                       .input = prepared.input.get(),
                       .filter = prepared.filter.get(),
                       .convolution = prepared.convolution.get(),
                       .output = prepared.output.get(),
                       .type = dnn_type(shape.input.element_type),
                       .x = x,
                       .w = w,
                       .y = y};
  if (!prepared.algorithm) prepared.algorithm = search(call, options);

  const std::lock_guard lock(workspace_mutex_);
  if (const size_t bytes = prepared.algorithm->workspace_bytes) {
    if (bytes > workspace_bytes_) {
      free_workspace();
      workspace_ = gpu_.allocate_from_driver(bytes);
      workspace_bytes_ = bytes;
    } else if (stream != workspace_stream_) {  // the earlier stream may still be using it, or be destroyed by now
      gpu_.driver.check(gpu_.driver.cuCtxSynchronize(), ROCM_EP_NAME(cuCtxSynchronize));
    }
    workspace_stream_ = stream;
    call.workspace = reinterpret_cast<void*>(workspace_.get());
    call.workspace_bytes = bytes;
  }
  platform::run_convolution(library, call, prepared.algorithm->number);
}

DnnContext::Prepared& DnnContext::prepare(const ConvolutionShape& shape, const DnnOptions& options) {
  const RocmEpDnnTensor output = output_of(shape.convolution, shape.input, shape.filter);
  const std::vector<int> key = key_of(shape, options);
  auto found = prepared_.find(key);
  if (found == prepared_.end()) {
    if (prepared_.size() >= kMostPreparedShapes) {
      prepared_.erase(std::ranges::min_element(prepared_, {}, [](const auto& entry) { return entry.second.last_use; }));
    }
    Prepared made{describe_tensor(library, shape.input), describe_tensor(library, output),
                  describe_filter(library, shape.filter),
                  describe_convolution(library, shape.convolution, options.use_tf32), std::nullopt};
    found = prepared_.emplace(key, std::move(made)).first;
  }
  found->second.last_use = ++clock_;
  return found->second;
}

// With a workspace of its own, since the winner usually needs far less than the search does.
ConvolutionAlgorithm DnnContext::search(ConvolutionCall call, const DnnOptions& options) const {
  const size_t limit = options.use_max_workspace ? kLargestWorkspaceBytes : kSmallWorkspaceBytes;
  call.workspace_bytes = platform::size_search_workspace(library, call, limit);
  const auto workspace = call.workspace_bytes ? gpu_.allocate_from_driver(call.workspace_bytes) : Owned<CUdeviceptr>();
  call.workspace = reinterpret_cast<void*>(workspace.get());
  const std::optional<ConvolutionAlgorithm> algorithm = platform::find_algorithm(library, call, options);
  ROCM_EP_CALL(gpu_.driver, cuStreamSynchronize, stream_);
  if (!algorithm) fail(ROCM_EP_FAILED, platform::kDnnName, " has no algorithm for this convolution.");
  return *algorithm;
}

void DnnContext::free_workspace() {
  if (!workspace_) return;
  gpu_.driver.check(gpu_.driver.cuCtxSynchronize(), ROCM_EP_NAME(cuCtxSynchronize));
  workspace_ = {};
  workspace_bytes_ = 0;
}

}  // namespace rocm_ep
