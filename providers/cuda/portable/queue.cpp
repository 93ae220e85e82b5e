#include "queue.h"

#include <algorithm>
#include <bit>

#include "host_copy.h"

namespace rocm_ep {
namespace {

using platform::kMaxPieceBytes;
using platform::kMinPieceBytes;

constexpr size_t kLargestPiece = kMaxPieceBytes * 3 / 2 + kAlignment;  // a short tail joins the others

}  // namespace

Queue::Queue(Device& device) : device_(device), driver_(device.driver), end_event_(device.create_event()) {
  if (!platform::kOneStreamPerDevice) own_stream_ = device.create_stream();
  use_stream(nullptr);
}

void Queue::use_stream(CUstream stream) {
  is_on_callers_stream_ = stream != nullptr;
  const CUstream usual = own_stream_ ? own_stream_.get() : device_.stream;
  stream_ = stream ? native_stream(reinterpret_cast<RocmEpStream*>(stream)) : usual;
}

void Queue::cut(std::vector<Segment>& segments) {
  std::ranges::sort(segments, {}, &Segment::device);
  size_t total = 0;
  for (const Segment& segment : segments) total += align(segment.bytes);
  const size_t limit = std::clamp(align(total / 4), kMinPieceBytes, kMaxPieceBytes);

  pieces_.clear();
  for (size_t i = 0; i < segments.size(); ++i) {
    CUdeviceptr next = segments[i].device;
    const CUdeviceptr end = next + segments[i].bytes;
    if (!pieces_.empty() && segments[i].joinable && segments[i - 1].joinable) {
      Piece& last = pieces_.back();
      if (last.device + align(last.bytes) == next && end - last.device <= limit) {
        last.bytes = end - last.device;
        continue;
      }
    }
    // Equal pieces of about the limit, so that no copy is queued for a short tail.
    const size_t count = std::max<size_t>((segments[i].bytes + limit / 2) / limit, 1);
    const size_t step = align((segments[i].bytes + count - 1) / count);
    for (; next < end; next += step) pieces_.push_back({next, std::min<size_t>(step, end - next), i});
  }

  gather(limit);
  if (const size_t bytes = slot_bytes_ * std::min(kSlots, batches_.size()); bytes > pinned_bytes_) {
    // Pinning takes milliseconds, so once sizes are seen to grow, it takes all that the slots can use.
    const size_t size = std::max({runs_ > 1 ? kSlots * kLargestPiece : 0, std::bit_ceil(bytes), kMinPinnedBytes});
    Owned<void*> larger = device_.allocate_pinned(size);
    if (pinned_) wait();  // this run's upload may still be reading the old one
    pinned_ = std::move(larger);
    pinned_bytes_ = size;
  }
}

// Pieces that lie apart on the device need a copy each, but can share a slot and its event.
void Queue::gather(size_t limit) {
  batches_.clear();
  slot_bytes_ = 0;
  size_t filled = 0;
  for (Piece& piece : pieces_) {
    if (batches_.empty() || filled + piece.bytes > limit) {
      batches_.emplace_back(&piece, 1);
      filled = 0;
    } else {
      batches_.back() = {batches_.back().data(), batches_.back().size() + 1};
    }
    piece.offset = filled;
    filled += align(piece.bytes);
    slot_bytes_ = std::max(slot_bytes_, filled);
  }
}

// Calls copy(host, pinned, bytes) for each part of a segment that is in the piece.
template <class Copy>
void Queue::for_each_overlap(const Piece& piece, char* pinned, const std::vector<Segment>& segments, Copy copy) {
  const CUdeviceptr end = piece.device + piece.bytes;
  for (size_t i = piece.first_segment; i < segments.size() && segments[i].device < end; ++i) {
    const Segment& segment = segments[i];
    const CUdeviceptr from = std::max(segment.device, piece.device), to = std::min(segment.device + segment.bytes, end);
    copy(segment.host + (from - segment.device), pinned + (from - piece.device), to - from);
  }
}

CUevent Queue::event_of(size_t batch) {
  Owned<CUevent>& event = slot_events_[batch % kSlots];
  if (!event) event = device_.create_event();
  return event.get();
}

// Calls fill(piece, pinned) once that piece's slot is free.
template <class Fill>
void Queue::send(std::vector<Segment>& segments, Fill fill) {
  ++runs_;
  cut(segments);
  for (size_t i = 0; i < batches_.size(); ++i) {
    if (i >= kSlots) ROCM_EP_CALL(driver_, cuEventSynchronize, event_of(i));
    for (const Piece& piece : batches_[i]) {
      fill(piece, slot_of(i) + piece.offset);
      ROCM_EP_CALL(driver_, cuMemcpyHtoDAsync_v2, piece.device, slot_of(i) + piece.offset, piece.bytes, stream_);
    }
    if (i + kSlots < batches_.size()) ROCM_EP_CALL(driver_, cuEventRecord, event_of(i), stream_);
  }
}

void Queue::upload(std::vector<Segment>& segments) {
  send(segments, [&](const Piece& piece, char* slot) {
    for_each_overlap(piece, slot, segments,
                     [](char* host, char* pinned, size_t bytes) { copy_on_host(pinned, host, bytes); });
  });
}

void Queue::upload(CUdeviceptr address, size_t bytes, const std::function<void(char*, size_t, size_t)>& fill) {
  // With the tail apart, no piece of a large upload is over the limit, which would double the memory to pin.
  const size_t tail = bytes % kMaxPieceBytes;
  single_ = {{address, bytes - tail, nullptr, false}, {address + bytes - tail, tail, nullptr, false}};
  send(single_, [&](const Piece& piece, char* pinned) { fill(pinned, piece.device - address, piece.bytes); });
}

// The stream orders this after the upload, so the two can share the slots.
void Queue::fetch(size_t batch) {
  for (const Piece& piece : batches_[batch]) {
    ROCM_EP_CALL(driver_, cuMemcpyDtoHAsync_v2, slot_of(batch) + piece.offset, piece.device, piece.bytes, stream_);
  }
  if (batch + 1 < batches_.size()) ROCM_EP_CALL(driver_, cuEventRecord, event_of(batch), stream_);
}

void Queue::start_download(std::vector<Segment>& segments) {
  cut(segments);
  for (size_t i = 0; i < std::min(kSlots, batches_.size()); ++i) fetch(i);
}

void Queue::finish_download(const std::vector<Segment>& segments) {
  if (batches_.empty()) return wait();
  for (const Segment& segment : segments) map_pages(segment.host, segment.bytes);  // while the GPU works
  for (size_t i = 0; i < batches_.size(); ++i) {
    if (i + 1 < batches_.size()) {
      ROCM_EP_CALL(driver_, cuEventSynchronize, event_of(i));
    } else {
      wait();
    }
    for (const Piece& piece : batches_[i]) {
      for_each_overlap(piece, slot_of(i) + piece.offset, segments,
                       [](char* host, char* pinned, size_t bytes) { copy_on_host(host, pinned, bytes); });
    }
    if (i + kSlots < batches_.size()) fetch(i + kSlots);
  }
}

void Queue::read(CUdeviceptr address, void* host, size_t bytes) {
  single_.clear();
  if (bytes > 0) single_.push_back({address, bytes, static_cast<char*>(host), false});
  start_download(single_);
  finish_download(single_);
}

// An event is a barrier that also empties the GPU's caches of the host's memory.
void Queue::publish() { ROCM_EP_CALL(driver_, cuEventRecord, end_event_.get(), stream_); }

void Queue::wait() {
  if (own_stream_ && stream_ == own_stream_.get()) return ROCM_EP_CALL(driver_, cuStreamSynchronize, stream_);
  // Other threads keep a shared stream busy, and an event ends the wait where this run's work does.
  ROCM_EP_CALL(driver_, cuEventRecord, end_event_.get(), stream_);
  ROCM_EP_CALL(driver_, cuEventSynchronize, end_event_.get());
}

}  // namespace rocm_ep
