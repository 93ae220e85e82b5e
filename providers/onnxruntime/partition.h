// A fused node: runs a partition's plan on ONNX Runtime's tensors, from any number of threads.
#pragma once

#include "backend.h"
#include "late_compiler.h"
#include "tensors.h"

namespace rocm_ep {

class Partition {
 public:
  Partition(const Provider& provider, const OrtNode* fused_node);

  // The plan for inputs as the model declares them. There is none if their ranks are unknown.
  void load(std::string_view plan);
  bool has_plan() const { return declared_.executable != nullptr; }
  void run(OrtKernelContext* context, bool returns_to_host);

  // For a compiled model's node, whose order may differ from the fused node's, and which may repeat an input.
  void use_order_of(const OrtNode* node, const OrtNode* fused_node);
  size_t input_count() const { return input_slots_.size(); }

  LateCompiler late_compiler;
  std::vector<int64_t> declared_ranks;  // -1 where unknown; a stale declaration may be wrong

 private:
  using Executable = std::shared_ptr<RocmEpExecutable>;  // a run keeps it, so that it can be replaced meanwhile

  struct Variant {
    Executable executable;
    std::string shapes;  // those that it is for, as JSON
    bool is_complete = false;
  };

  Executable load_executable(std::string_view plan) const;
  Variant& variant_for(std::span<const RocmEpTensor> inputs);
  Executable executable_of(const Variant& variant);
  bool complete(Variant& variant, const Executable& declined);
  void finish(RocmEpExecutable* executable, RocmEpRun& run, RunTensors& tensors) const;

  const Provider& provider_;
  std::vector<size_t> input_slots_, output_slots_;  // each of the plan's, among the fused node's
  Variant declared_{nullptr, "null"};
  std::map<std::string, Variant> by_shapes_;
  std::mutex executables_mutex_;  // held briefly
  std::mutex compiling_mutex_;    // held through a compile, and for by_shapes_
};

}  // namespace rocm_ep
