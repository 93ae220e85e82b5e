// One run's inputs and outputs, between ONNX Runtime's values and the provider's tensors.
#pragma once

#include "backend.h"

namespace rocm_ep {

// Nearly every tensor is used where it is. This holds the memory of the others.
class RunTensors {
 public:
  RunTensors(const Provider& provider, OrtKernelContext* context) : provider_(provider), context_(context) {}

  RocmEpStream* stream() const;
  void take_input(size_t slot, RocmEpTensor& tensor);
  // Gives an output, whose shape is known by now, its address. With kUnwanted, ONNX Runtime does not get it.
  void place_output(size_t slot, RocmEpTensor& tensor);
  // Once the run has finished.
  void deliver_outputs() const;

  static constexpr size_t kUnwanted = SIZE_MAX;

 private:
  // An output that is computed in the GPU's memory first.
  struct Detour {
    std::shared_ptr<void> memory;
    size_t bytes;
    void* destination;  // null if it is not wanted
    unsigned packed_bits;
  };

  std::vector<uint8_t> download(const void* data, size_t bytes) const;

  const Provider& provider_;
  OrtKernelContext* const context_;
  std::vector<std::vector<uint8_t>> unpacked_inputs_;
  std::vector<Detour> detours_;
};

}  // namespace rocm_ep
