#include "queue.h"

#include <algorithm>
#include <bit>

#include "host_copy.h"

namespace rocm_ep {
namespace {

// Queueing a copy costs about as much as moving 32 KiB, and a piece should stay in the host's cache.
constexpr size_t kMinPiece = 192 << 10;
constexpr size_t kMaxPiece = 1 << 20;
constexpr size_t kLargestPiece = kMaxPiece * 3 / 2 + kAlignment;  // a short tail joins the others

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
  const size_t limit = std::clamp(align(total / 4), kMinPiece, kMaxPiece);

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

  slot_bytes_ = 0;
  for (const Piece& piece : pieces_) slot_bytes_ = std::max(slot_bytes_, align(piece.bytes));
  if (const size_t bytes = slot_bytes_ * std::min(kSlots, pieces_.size()); bytes > pinned_bytes_) {
    // Pinning takes milliseconds, so once sizes are seen to grow, it takes all that the slots can use.
    const size_t size = std::max(runs_ > 1 ? kSlots * kLargestPiece : 0, std::bit_ceil(std::max(bytes, kMinPiece)));
    Owned<void*> larger = device_.allocate_pinned(size);
    if (pinned_) wait();  // this run's upload may still be reading the old one
    pinned_ = std::move(larger);
    pinned_bytes_ = size;
  }
}

// Calls copy(host, pinned, bytes) for each part of a segment that is in the piece.
template <class Copy>
void Queue::for_each_overlap(size_t index, const std::vector<Segment>& segments, Copy copy) const {
  const Piece& piece = pieces_[index];
  const CUdeviceptr end = piece.device + piece.bytes;
  for (size_t i = piece.first_segment; i < segments.size() && segments[i].device < end; ++i) {
    const Segment& segment = segments[i];
    const CUdeviceptr from = std::max(segment.device, piece.device), to = std::min(segment.device + segment.bytes, end);
    copy(segment.host + (from - segment.device), slot_of(index) + (from - piece.device), to - from);
  }
}

CUevent Queue::event_of(size_t piece) {
  Owned<CUevent>& event = slot_events_[piece % kSlots];
  if (!event) event = device_.create_event();
  return event.get();
}

// Calls fill(piece) once that piece's slot is free.
template <class Fill>
void Queue::send(std::vector<Segment>& segments, Fill fill) {
  ++runs_;
  cut(segments);
  for (size_t i = 0; i < pieces_.size(); ++i) {
    if (i >= kSlots) ROCM_EP_CALL(driver_, cuEventSynchronize, event_of(i));
    fill(i);
    ROCM_EP_CALL(driver_, cuMemcpyHtoDAsync_v2, pieces_[i].device, slot_of(i), pieces_[i].bytes, stream_);
    if (i + kSlots < pieces_.size()) ROCM_EP_CALL(driver_, cuEventRecord, event_of(i), stream_);
  }
}

void Queue::upload(std::vector<Segment>& segments) {
  send(segments, [&](size_t i) {
    for_each_overlap(i, segments, [](char* host, char* pinned, size_t bytes) { copy_on_host(pinned, host, bytes); });
  });
}

void Queue::upload(CUdeviceptr address, size_t bytes, const std::function<void(char*, size_t, size_t)>& fill) {
  // With the tail apart, no piece of a large upload is over kMaxPiece, which would double the memory to pin.
  const size_t tail = bytes % kMaxPiece;
  single_ = {{address, bytes - tail, nullptr, false}, {address + bytes - tail, tail, nullptr, false}};
  send(single_, [&](size_t i) { fill(slot_of(i), pieces_[i].device - address, pieces_[i].bytes); });
}

// The stream orders this after the upload, so the two can share the slots.
void Queue::fetch(size_t piece) {
  ROCM_EP_CALL(driver_, cuMemcpyDtoHAsync_v2, slot_of(piece), pieces_[piece].device, pieces_[piece].bytes, stream_);
  if (piece + 1 < pieces_.size()) ROCM_EP_CALL(driver_, cuEventRecord, event_of(piece), stream_);
}

void Queue::start_download(std::vector<Segment>& segments) {
  cut(segments);
  for (size_t i = 0; i < std::min(kSlots, pieces_.size()); ++i) fetch(i);
}

void Queue::finish_download(const std::vector<Segment>& segments) {
  if (pieces_.empty()) return wait();
  for (const Segment& segment : segments) map_pages(segment.host, segment.bytes);  // while the GPU works
  for (size_t i = 0; i < pieces_.size(); ++i) {
    if (i + 1 < pieces_.size()) {
      ROCM_EP_CALL(driver_, cuEventSynchronize, event_of(i));
    } else {
      wait();
    }
    for_each_overlap(i, segments, [](char* host, char* pinned, size_t bytes) { copy_on_host(host, pinned, bytes); });
    if (i + kSlots < pieces_.size()) fetch(i + kSlots);
  }
}

void Queue::read(CUdeviceptr address, void* host, size_t bytes) {
  single_.clear();
  if (bytes > 0) single_.push_back({address, bytes, static_cast<char*>(host), false});
  start_download(single_);
  finish_download(single_);
}

void Queue::wait() {
  if (own_stream_ && stream_ == own_stream_.get()) return ROCM_EP_CALL(driver_, cuStreamSynchronize, stream_);
  // Other threads keep a shared stream busy, and an event ends the wait where this run's work does.
  ROCM_EP_CALL(driver_, cuEventRecord, end_event_.get(), stream_);
  ROCM_EP_CALL(driver_, cuEventSynchronize, end_event_.get());
}

}  // namespace rocm_ep
