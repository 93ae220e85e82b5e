#include "binding.h"

#include <algorithm>

namespace rocm_ep {
namespace {

constexpr size_t kMaxEntries = 256;
constexpr size_t kMaxCacheBytes = 32 << 20;
constexpr size_t kMaxGraphs = 64;
// Building a graph costs several runs' worth of its gain, so graphs must not push each other out.
constexpr std::uint64_t kStaleAfterLookups = 2048;

std::uint64_t hash_of(const std::vector<std::int64_t>& key) {
  std::uint64_t hash = 0;
  for (const std::int64_t word : key) hash = (hash + static_cast<std::uint64_t>(word) + 1) * 0x9e3779b97f4a7c15;
  return hash;
}

size_t bytes_of(const Binding& binding) {
  return binding.launches.capacity() * sizeof(Launch) + binding.arguments.capacity() * sizeof(std::int64_t);
}

}  // namespace

CachedBinding* BindingCache::find(const std::vector<std::int64_t>& key) {
  const std::uint64_t hash = hash_of(key);
  ++clock_;
  for (size_t i = 0; i < hashes_.size(); ++i) {
    if (hashes_[i] == hash && entries_[i]->key == key) {
      entries_[i]->last_use = clock_;
      return entries_[i].get();
    }
  }
  return nullptr;
}

CachedBinding& BindingCache::insert(const std::vector<std::int64_t>& key, Binding& binding) {
  size_t index = entries_.size();
  if (entries_.size() < kMaxEntries && bytes_ < kMaxCacheBytes) {
    hashes_.reserve(kMaxEntries);
    entries_.push_back(std::make_unique<CachedBinding>());
    hashes_.push_back(0);
  } else {
    const auto worth = [](const auto& entry) { return entry->last_use + (entry->graph ? kStaleAfterLookups : 0); };
    index = std::ranges::min_element(entries_, {}, worth) - entries_.begin();
  }
  CachedBinding& entry = *entries_[index];
  entry.key = key;
  hashes_[index] = hash_of(key);
  bytes_ += bytes_of(binding) - bytes_of(entry.binding);
  std::swap(entry.binding, binding);
  entry.last_use = clock_;
  entry.runs = 0;
  entry.graph = {};
  return entry;
}

void BindingCache::clear() {
  entries_.clear();
  hashes_.clear();
  bytes_ = 0;
}

bool BindingCache::make_room_for_graph() {
  size_t graphs = 0;
  CachedBinding* oldest = nullptr;
  for (const auto& entry : entries_) {
    if (!entry->graph) continue;
    ++graphs;
    if (!oldest || entry->last_use < oldest->last_use) oldest = entry.get();
  }
  if (graphs < kMaxGraphs) return true;
  if (clock_ - oldest->last_use < kStaleAfterLookups) return false;
  oldest->graph = {};
  oldest->runs = 0;
  return true;
}

}  // namespace rocm_ep
