#include "termination.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace rocm_ep {
namespace {

// The flag follows two integers and a string, and far more than this follows it.
constexpr size_t kSearchedBytes = 64;

char byte_at(const OrtRunOptions* options, size_t offset) {
  return __atomic_load_n(reinterpret_cast<const char*>(options) + offset, __ATOMIC_RELAXED);
}

// ONNX Runtime has calls that set and clear the flag, and none that reads it. So we watch which byte they change.
std::optional<size_t> find_flag() {
  const OrtOwned<OrtRunOptions> options(get<OrtRunOptions*>(ort.CreateRunOptions), ort.ReleaseRunOptions);
  const auto bytes = [&] { return std::string(reinterpret_cast<const char*>(options.get()), kSearchedBytes); };
  const std::string before = bytes();
  check(ort.RunOptionsSetTerminate(options.get()));
  std::string during = bytes();
  const size_t offset = std::ranges::mismatch(before, during).in1 - before.begin();
  if (offset == kSearchedBytes || std::exchange(during[offset], 0) != 1 || during != before) return std::nullopt;
  return offset;
}

const std::optional<size_t>& flag_offset() {
  static const std::optional<size_t> offset = find_flag();
  return offset;
}

}  // namespace

bool Termination::is_supported() { return flag_offset().has_value(); }

void Termination::start_run(const OrtRunOptions* options) {
  const std::lock_guard lock(mutex_);
  runs_.push_back({options, std::this_thread::get_id()});
}

void Termination::end_run(const OrtRunOptions* options) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(runs_, Run{options, std::this_thread::get_id()});
  if (found != runs_.end()) runs_.erase(found);
}

int32_t Termination::should_stop() {
  if (!is_supported()) return false;
  const auto is_terminated = [](const Run& run) { return byte_at(run.options, *flag_offset()) != 0; };
  const std::lock_guard lock(current_->mutex_);
  const std::vector<Run>& runs = current_->runs_;
  const auto own = std::ranges::find(runs, std::this_thread::get_id(), &Run::thread);
  if (own != runs.end()) return is_terminated(*own);
  // With ORT_PARALLEL a node may be on a pool's thread, and nothing says for which run.
  return !runs.empty() && std::ranges::all_of(runs, is_terminated);
}

}  // namespace rocm_ep
