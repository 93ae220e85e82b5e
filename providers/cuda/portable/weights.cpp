#include "weights.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <deque>

#include "error.h"
#include "host_copy.h"
#include "queue.h"

namespace rocm_ep {
namespace {

constexpr size_t kReadShare = 256 << 10;  // enough to make up for a system call

// Read, and never mapped: a mapping would count as the process's memory, and faults if its file shrinks.
class OpenWeightFile {
 public:
  explicit OpenWeightFile(const WeightFile& file) : file_(file) {
    for (const std::string& name : file.names) {
      descriptor_ = open(name.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
      if (is_unchanged()) return;
      if (descriptor_ >= 0) close(descriptor_);
    }
    refuse();
  }
  OpenWeightFile(const OpenWeightFile&) = delete;
  ~OpenWeightFile() { close(descriptor_); }

  void read(char* to, size_t offset, size_t bytes) noexcept {
    while (bytes > 0 && !has_failed_) {
      const ssize_t count = pread(descriptor_, to, bytes, static_cast<off_t>(offset));
      if (count > 0) {
        to += count, offset += count, bytes -= count;
      } else if (count == 0 || errno != EINTR) {
        has_failed_ = true;
      }
    }
  }

  // Throws unless every read gave what the compiler had checked.
  void confirm() const {
    if (has_failed_ || !is_unchanged()) refuse();
  }

 private:
  bool is_unchanged() const {
    struct stat status {};
    return fstat(descriptor_, &status) == 0 && S_ISREG(status.st_mode) && status.st_ino == file_.inode &&
           static_cast<std::uint64_t>(status.st_size) == file_.bytes &&
           status.st_mtim.tv_sec * std::uint64_t{1'000'000'000} + status.st_mtim.tv_nsec == file_.modified;
  }

  [[noreturn]] void refuse() const {
    fail(ROCM_EP_INVALID_BLOB, "The weights in ", file_.names.front(),
         " cannot be read, or changed while the model was being loaded. Create the session again.");
  }

  const WeightFile& file_;
  int descriptor_ = -1;
  std::atomic<bool> has_failed_ = false;
};

// The weights as they lie on the device. Several threads may read at once.
class WeightReader {
 public:
  explicit WeightReader(const Weights& weights) : weights_(weights) {
    for (const WeightFile& file : weights.files) files_.emplace_back(file);
  }

  void read(char* to, size_t position, size_t bytes) noexcept {
    const size_t end = position + bytes;
    const auto advance = [&](size_t limit, auto fill) {
      if (position >= std::min(limit, end)) return;
      const size_t count = std::min(limit, end) - position;
      fill(count);
      to += count, position += count;
    };
    const auto pad = [&](size_t count) { std::memset(to, 0, count); };
    advance(weights_.held.size(), [&](size_t count) { std::memcpy(to, weights_.held.data() + position, count); });
    auto extent = std::ranges::upper_bound(weights_.extents, position, {}, &Extent::end);
    for (; extent != weights_.extents.end() && position < end; ++extent) {
      advance(extent->place, pad);
      advance(extent->end(),
              [&](size_t count) { files_[extent->file].read(to, extent->offset + position - extent->place, count); });
    }
    advance(end, pad);
  }

  void confirm() const {
    for (const OpenWeightFile& file : files_) file.confirm();
  }

 private:
  const Weights& weights_;
  std::deque<OpenWeightFile> files_;
};

}  // namespace

Owned<CUdeviceptr> upload_weights(Device& device, const Weights& weights) {
  WeightReader reader(weights);
  Owned<CUdeviceptr> memory = device.allocate(weights.bytes);
  if (weights.bytes == 0) return memory;
  Queue queue(device);
  queue.upload(memory.get(), weights.bytes, [&](char* pinned, size_t position, size_t bytes) {
    share_out(bytes, kReadShare,
              [&](size_t start, size_t count) { reader.read(pinned + start, position + start, count); });
  });
  queue.wait();
  reader.confirm();
  return memory;
}

}  // namespace rocm_ep
