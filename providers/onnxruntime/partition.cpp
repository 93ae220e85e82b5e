#include "partition.h"

#include <algorithm>
#include <numeric>

#include "json.h"

namespace rocm_ep {
namespace {

constexpr int32_t kInt32 = 6, kInt64 = 7;

std::atomic<uint64_t> launch_count = 0;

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
    slots.push_back(found == all.end() ? RunTensors::kUnwanted : found - all.begin());
  }
  return slots;
}

}  // namespace

Partition::Partition(const Provider& provider, const OrtNode* fused_node)
    : provider_(provider), input_slots_(inputs_of(fused_node).size()), output_slots_(outputs_of(fused_node).size()) {
  std::iota(input_slots_.begin(), input_slots_.end(), 0);
  std::iota(output_slots_.begin(), output_slots_.end(), 0);
}

void Partition::use_order_of(const OrtNode* node, const OrtNode* fused_node) {
  input_slots_ = slots_among(inputs_of(node), inputs_of(fused_node));
  output_slots_ = slots_among(outputs_of(node), outputs_of(fused_node));
  if (std::ranges::count(input_slots_, RunTensors::kUnwanted) > 0) {
    fail(ROCM_EP_INVALID_BLOB, "The compiled model is damaged: an EPContext node omits an input.");
  }
}

void Partition::load(std::string_view plan) { declared_.executable = load_executable(plan); }

Partition::Executable Partition::load_executable(std::string_view plan) const {
  RocmEpExecutable* executable = nullptr;
  provider_.check(provider_.api.load(provider_.handle, plan.data(), plan.size(), &executable));
  return {executable, provider_.api.unload};
}

void Partition::run(OrtKernelContext* context, bool returns_to_host) {
  thread_local std::vector<RocmEpTensor> all;  // kept, since each is a few hundred bytes to clear
  all.resize(std::max(all.size(), input_slots_.size() + output_slots_.size()));
  const std::span<RocmEpTensor> inputs(all.data(), input_slots_.size());
  const std::span<RocmEpTensor> outputs(all.data() + inputs.size(), output_slots_.size());
  RunTensors tensors(provider_, context);
  for (size_t i = 0; i < inputs.size(); ++i) tensors.take_input(input_slots_[i], inputs[i]);
  for (RocmEpTensor& output : outputs) output.memory = returns_to_host ? ROCM_EP_MEMORY_PINNED : ROCM_EP_MEMORY_DEVICE;
  RocmEpRun run = {};
  run.inputs = inputs.data();
  run.input_count = inputs.size();
  run.outputs = outputs.data();
  run.output_count = outputs.size();
  run.stream = tensors.stream();

  Variant& variant = variant_for(inputs);
  while (true) {
    const Executable executable = executable_of(variant);
    const RocmEpStatus status = provider_.api.start_run(executable.get(), &run);
    if (status == ROCM_EP_OK) return finish(executable.get(), run, tensors);
    const Error error(status, provider_.api.last_error());
    if (status != ROCM_EP_NEEDS_COMPLETE || !complete(variant, executable)) throw error;
  }
}

void Partition::finish(RocmEpExecutable* executable, RocmEpRun& run, RunTensors& tensors) const {
  try {
    for (size_t i = 0; i < run.output_count; ++i) tensors.place_output(output_slots_[i], run.outputs[i]);
  } catch (...) {
    provider_.api.cancel_run(executable, &run);
    throw;
  }
  provider_.check(provider_.api.finish_run(executable, &run));
  launch_count += run.launches;
  tensors.deliver_outputs();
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
