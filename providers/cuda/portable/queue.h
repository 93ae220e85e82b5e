// A run's work on a stream: its copies through pinned memory, and waiting for it.
#pragma once

#include <array>
#include <functional>
#include <span>
#include <vector>

#include "device.h"

namespace rocm_ep {

inline CUstream native_stream(RocmEpStream* stream) {
  return stream == ROCM_EP_DEFAULT_STREAM ? nullptr : reinterpret_cast<CUstream>(stream);
}

// A tensor to move between the host and the device.
struct Segment {
  CUdeviceptr device;
  size_t bytes;
  char* host;
  bool joinable;  // all joinable segments lie in one allocation, so a copy may span neighbours
};

// Small segments travel together, and large ones in pieces, so that the host copies one piece while the next is on the
// bus. Batches of pieces, each with one event, take turns in a few slots of pinned memory.
class Queue {
 public:
  explicit Queue(Device& device);

  // Takes the ABI's handle. With null, the queue's usual stream.
  void use_stream(CUstream stream);
  CUstream stream() const { return stream_; }
  bool is_on_callers_stream() const { return is_on_callers_stream_; }

  // Returns once the host's memory has been read. Nothing earlier in the queue may be unfinished.
  void upload(std::vector<Segment>& segments);
  // The same for bytes that are not in memory: `fill` writes each piece of them, given its position.
  void upload(CUdeviceptr address, size_t bytes,
              const std::function<void(char* pinned, size_t position, size_t bytes)>& fill);
  // Sorts the segments. Their host addresses may be set later, before finish_download.
  void start_download(std::vector<Segment>& segments);
  // Returns once all the queue's work is done.
  void finish_download(const std::vector<Segment>& segments);
  void read(CUdeviceptr address, void* host, size_t bytes);
  // Lets later launches see what the host has written to MappedTensors.
  void publish();
  void wait();

 private:
  static constexpr size_t kSlots = (8 << 20) / platform::kMaxPieceBytes;

  struct Piece {
    CUdeviceptr device;
    size_t bytes;
    size_t first_segment;
    size_t offset = 0;  // in its batch's slot
  };

  void cut(std::vector<Segment>& segments);
  void gather(size_t limit);
  char* slot_of(size_t batch) const { return static_cast<char*>(pinned_.get()) + batch % kSlots * slot_bytes_; }
  CUevent event_of(size_t batch);
  template <class Fill>
  void send(std::vector<Segment>& segments, Fill fill);
  void fetch(size_t batch);
  template <class Copy>
  static void for_each_overlap(const Piece& piece, char* pinned, const std::vector<Segment>& segments, Copy copy);

  Device& device_;
  const Driver& driver_;
  Owned<CUstream> own_stream_;
  CUstream stream_ = nullptr;
  bool is_on_callers_stream_ = false;
  Owned<void*> pinned_;
  size_t pinned_bytes_ = 0;
  size_t runs_ = 0;
  size_t slot_bytes_ = 0;
  std::vector<Piece> pieces_;
  std::vector<std::span<const Piece>> batches_;
  std::array<Owned<CUevent>, kSlots> slot_events_;
  Owned<CUevent> end_event_;
  std::vector<Segment> single_;
};

}  // namespace rocm_ep
