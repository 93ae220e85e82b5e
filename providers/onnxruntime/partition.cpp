#include "partition.h"

#include <algorithm>
#include <numeric>

#include "json.h"

namespace rocm_ep {
namespace {

constexpr int32_t kInt32 = 6, kInt64 = 7;

std::atomic<uint64_t> launch_count = 0;

// ONNX Runtime packs these, and a plan gives each element a byte. The compiler keeps them off a partition's edge.
void refuse_packed_type(int32_t element_type) {
  constexpr int32_t kPacked[] = {21, 22, 23, 25, 26};
  if (std::ranges::count(kPacked, element_type) > 0) {
    fail(ROCM_EP_INVALID_INPUT, "The compiled model has an input or output whose type is narrower than a byte. ",
         "Give the plugin the original model, or use rocm_ep.InferenceSession.");
  }
}

void describe_input(const OrtValue* value, RocmEpTensor& tensor) {
  ONNXTensorElementDataType type{};
  const int64_t* dims = nullptr;
  size_t rank = 0;
  check(ort.GetTensorElementTypeAndShapeDataReference(value, &type, &dims, &rank));
  if (rank > ROCM_EP_MAX_RANK) {
    fail(ROCM_EP_INVALID_INPUT, "An input has ", rank, " dimensions, and the provider takes at most ", ROCM_EP_MAX_RANK,
         ".");
  }
  tensor.data = const_cast<void*>(get<const void*>(ort.GetTensorData, value));
  tensor.element_type = onnx_element_type(type);
  tensor.memory = ROCM_EP_MEMORY_DEVICE;
  tensor.rank = rank;
  std::copy_n(dims, rank, tensor.dims);
  refuse_packed_type(tensor.element_type);
}

// Each input's rank as a list of nulls, or with `lengths` the length of one that may hold a shape.
std::string describe_shapes(std::span<const RocmEpTensor> inputs, bool lengths) {
  Json json;
  json.add_each(inputs, [&](const RocmEpTensor& input) {
    const bool may_hold_shape = input.rank == 1 && (input.element_type == kInt32 || input.element_type == kInt64);
    json.add_each(std::span(input.dims, input.rank),
                  [&](int64_t size) { lengths&& may_hold_shape ? json.add(size) : json.add_null(); });
  });
  return json.text();
}

std::vector<size_t> slots_among(const std::vector<const OrtValueInfo*>& values,
                                const std::vector<const OrtValueInfo*>& all) {
  std::vector<size_t> slots;
  for (const OrtValueInfo* value : values) {
    const auto found = std::ranges::find(all, std::string_view(name_of(value)), name_of);
    slots.push_back(found == all.end() ? SIZE_MAX : found - all.begin());
  }
  return slots;
}

// Memory for an output that ONNX Runtime has put elsewhere, or does not want.
struct Detour {
  std::shared_ptr<void> memory;
  void* destination;
  size_t bytes;
};

}  // namespace

Partition::Partition(const Provider& provider, const OrtNode* fused_node)
    : provider_(provider), input_slots_(inputs_of(fused_node).size()), output_slots_(outputs_of(fused_node).size()) {
  std::iota(input_slots_.begin(), input_slots_.end(), 0);
  std::iota(output_slots_.begin(), output_slots_.end(), 0);
}

void Partition::use_order_of(const OrtNode* node, const OrtNode* fused_node) {
  input_slots_ = slots_among(inputs_of(node), inputs_of(fused_node));
  output_slots_ = slots_among(outputs_of(node), outputs_of(fused_node));
  if (std::ranges::count(input_slots_, SIZE_MAX) > 0) {
    fail(ROCM_EP_INVALID_BLOB, "The compiled model is damaged: an EPContext node omits an input.");
  }
}

void Partition::load(std::string_view plan) { declared_.executable = load_executable(plan); }

Partition::Executable Partition::load_executable(std::string_view plan) const {
  RocmEpExecutable* executable = nullptr;
  provider_.check(provider_.api.load(provider_.handle, plan.data(), plan.size(), &executable));
  return {executable, provider_.api.unload};
}

void Partition::run(OrtKernelContext* context) {
  thread_local std::vector<RocmEpTensor> tensors;  // kept, since each is a few hundred bytes to clear
  tensors.resize(std::max(tensors.size(), input_slots_.size() + output_slots_.size()));
  const std::span<RocmEpTensor> inputs(tensors.data(), input_slots_.size());
  const std::span<RocmEpTensor> outputs(tensors.data() + inputs.size(), output_slots_.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    describe_input(get<const OrtValue*>(ort.KernelContext_GetInput, context, input_slots_[i]), inputs[i]);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i].memory = output_slots_[i] == SIZE_MAX ? ROCM_EP_MEMORY_HOST : ROCM_EP_MEMORY_DEVICE;
  }
  RocmEpRun run = {};
  run.inputs = inputs.data();
  run.input_count = inputs.size();
  run.outputs = outputs.data();
  run.output_count = outputs.size();
  run.stream = static_cast<RocmEpStream*>(get<void*>(ort.KernelContext_GetGPUComputeStream, context));
  if (!run.stream) run.stream = provider_.info.user_stream;

  Variant& variant = variant_for(inputs);
  while (true) {
    const Executable executable = executable_of(variant);
    const RocmEpStatus status = provider_.api.start_run(executable.get(), &run);
    if (status == ROCM_EP_OK) return finish(executable.get(), run, context);
    const Error error(status, provider_.api.last_error());
    if (status != ROCM_EP_NEEDS_COMPLETE || !complete(variant, executable)) throw error;
  }
}

void Partition::finish(RocmEpExecutable* executable, RocmEpRun& run, OrtKernelContext* context) const {
  const RocmEpProviderApi& api = provider_.api;
  std::vector<Detour> detours;
  try {
    for (size_t i = 0; i < run.output_count; ++i) {
      RocmEpTensor& output = run.outputs[i];
      refuse_packed_type(output.element_type);
      if (output_slots_[i] == SIZE_MAX) {
        constexpr size_t kWidestElement = 16;
        const size_t bytes = std::accumulate(output.dims, output.dims + output.rank, kWidestElement, std::multiplies());
        output.data = detours.emplace_back(Detour{std::make_shared<char[]>(bytes), nullptr, 0}).memory.get();
        continue;
      }
      OrtValue* const value =
          get<OrtValue*>(ort.KernelContext_GetOutput, context, output_slots_[i], output.dims, output.rank);
      ONNXTensorElementDataType type{};
      const int64_t* dims = nullptr;
      size_t rank = 0;
      check(ort.GetTensorElementTypeAndShapeDataReference(value, &type, &dims, &rank));
      if (onnx_element_type(type) != output.element_type) {
        fail(ROCM_EP_INVALID_BLOB, "The model declares another type for output ", i,
             " of a partition than it computes.");
      }
      output.data = get<void*>(ort.GetTensorMutableData, value);
      const size_t bytes = get<size_t>(ort.GetTensorSizeInBytes, value);
      RocmEpLocation location{};
      provider_.check(api.locate(provider_.handle, output.data, bytes, &location));
      if (bytes == 0 || location.memory == ROCM_EP_MEMORY_MANAGED || location.device_id == provider_.info.device_id)
        continue;
      void* const destination = output.data;
      provider_.check(api.allocate(provider_.handle, bytes, ROCM_EP_MEMORY_DEVICE, &output.data));
      const auto free = [this](void* address) { provider_.api.deallocate(provider_.handle, address); };
      detours.push_back({{output.data, free}, destination, bytes});
    }
  } catch (...) {
    api.cancel_run(executable, &run);
    throw;
  }
  provider_.check(api.finish_run(executable, &run));
  launch_count += run.launches;
  for (const Detour& detour : detours) {
    provider_.copy(detour.destination, ROCM_EP_MEMORY_DEVICE, detour.memory.get(), ROCM_EP_MEMORY_DEVICE, detour.bytes,
                   nullptr);
  }
}

Partition::Variant& Partition::variant_for(std::span<const RocmEpTensor> inputs) {
  const auto fits = [](const RocmEpTensor& input, int64_t rank) { return rank < 0 || input.rank == rank; };
  if (late_compiler.command.empty() || (executable_of(declared_) && std::ranges::equal(inputs, declared_ranks, fits))) {
    return declared_;
  }
  // Ranks alone come first, or a list of token ids would be compiled for each of its lengths.
  const std::lock_guard lock(compiling_mutex_);
  for (const bool lengths : {false, true}) {
    const std::string shapes = describe_shapes(inputs, lengths);
    if (!by_shapes_.contains(shapes)) {
      File plan = late_compiler.compile(join("[", shapes, ",false]"));
      const bool needs_more = plan.content() == "needs shapes";
      by_shapes_[shapes] = {needs_more ? nullptr : load_executable(plan.content()), shapes};
    }
    if (Variant& variant = by_shapes_[shapes]; executable_of(variant)) return variant;
  }
  fail(ROCM_EP_FAILED, "The rank of a value cannot be told from the shapes of its partition's inputs. ",
       "Run this model on CPUExecutionProvider.");
}

Partition::Executable Partition::executable_of(const Variant& variant) {
  const std::lock_guard lock(executables_mutex_);
  return variant.executable;
}

// Whether there is now another plan to try.
bool Partition::complete(Variant& variant, const Executable& declined) {
  const std::lock_guard compiling(compiling_mutex_);
  if (!variant.is_complete && !late_compiler.command.empty()) {
    Executable executable = load_executable(late_compiler.compile(join("[", variant.shapes, ",true]")).content());
    const std::lock_guard lock(executables_mutex_);
    variant.executable.swap(executable);
    variant.is_complete = true;
  }
  return executable_of(variant) != declined;
}

}  // namespace rocm_ep

// The kernels that this process has launched through the plugin.
extern "C" [[gnu::visibility("default")]] uint64_t rocm_ep_count_launches() { return rocm_ep::launch_count; }
