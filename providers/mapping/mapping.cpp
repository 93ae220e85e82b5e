// Read-only mappings that survive their file's truncation. Reading past the new end is a SIGBUS, which here turns the
// rest of the mapping into zeros and marks it. Whoever read it asks afterwards, and throws the result away.

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <new>
#include <utility>

namespace {

// The handler walks these with no lock, so they are reused and never freed.
struct Mapping {
  std::atomic<bool> is_taken = true;
  std::atomic<char*> start = nullptr;
  std::atomic<size_t> size = 0;
  std::atomic<bool> has_faulted = false;
  Mapping* next = nullptr;
};

std::atomic<Mapping*> mappings = nullptr;
const size_t page_size = sysconf(_SC_PAGESIZE);

bool fill_with_zeros(const void* address) {
  for (Mapping* mapping = mappings; mapping; mapping = mapping->next) {
    char* const start = mapping->start;
    const size_t size = mapping->size;
    const size_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(start);
    if (!start || offset >= size || start != mapping->start) continue;
    const size_t first = offset - offset % page_size;
    const int saved_errno = errno;
    mapping->has_faulted = true;
    void* const zeros = mmap(start + first, size - first, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    errno = saved_errno;
    return zeros != MAP_FAILED;
  }
  return false;
}

void pass_on(const struct sigaction& action, siginfo_t* info, void* context) {
  const bool was_sent = info->si_code <= 0;
  if (action.sa_handler == SIG_IGN && was_sent) return;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    signal(SIGBUS, SIG_DFL);
    raise(SIGBUS);
  } else if (action.sa_flags & SA_SIGINFO) {
    action.sa_sigaction(SIGBUS, info, context);
  } else {
    action.sa_handler(SIGBUS);
  }
}

// A handler that is installed later, such as Python's faulthandler, would see our faults first, so we install ours
// again over it. It may pass signals on to our earlier one. Each layer therefore has its own function and successor.
constexpr size_t kLayers = 16;
struct sigaction successors[kLayers];
std::atomic<size_t> layer_count = 0;

template <size_t kLayer>
void on_bus_error(int, siginfo_t* info, void* context) {
  if (info->si_code <= 0 || !fill_with_zeros(info->si_addr)) pass_on(successors[kLayer], info, context);
}

constexpr auto kHandlers = []<size_t... kLayer>(std::index_sequence<kLayer...>) {
  return std::array{&on_bus_error<kLayer>...};
}(std::make_index_sequence<kLayers>());

Mapping* take_mapping() {
  for (Mapping* mapping = mappings; mapping; mapping = mapping->next) {
    if (!mapping->is_taken && !mapping->is_taken.exchange(true)) return mapping;
  }
  Mapping* const mapping = new (std::nothrow) Mapping;
  while (mapping && !mappings.compare_exchange_weak(mapping->next, mapping)) {
  }
  return mapping;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// Call it before reading a mapping.
void rocm_ep_guard_mappings() {
  struct sigaction current = {};
  sigaction(SIGBUS, nullptr, &current);
  if (std::ranges::find(kHandlers, current.sa_sigaction) != kHandlers.end()) return;
  const size_t layer = layer_count++;
  if (layer >= kLayers) return;
  successors[layer] = current;
  struct sigaction action = {};
  action.sa_sigaction = kHandlers[layer];
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
  sigaction(SIGBUS, &action, nullptr);
}

// Null, with errno set, if it fails.
void* rocm_ep_map_file(int descriptor, size_t size, void** address) {
  Mapping* const mapping = take_mapping();
  if (!mapping) return nullptr;
  *address = mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0);
  if (*address == MAP_FAILED) {
    mapping->is_taken = false;
    return nullptr;
  }
  mapping->has_faulted = false;
  mapping->size = size;
  mapping->start = static_cast<char*>(*address);
  return mapping;
}

void rocm_ep_unmap_file(void* handle) {
  Mapping& mapping = *static_cast<Mapping*>(handle);
  munmap(mapping.start.exchange(nullptr), mapping.size);
  mapping.is_taken = false;
}

int rocm_ep_has_faulted(void* handle) { return static_cast<Mapping*>(handle)->has_faulted; }

// Takes the pages around a range out of resident memory. It fails, harmlessly, if the process has locked its memory.
void rocm_ep_release_pages(void* handle, const char* address, size_t size) {
  constexpr size_t kHugePage = 2 << 20;  // one fault may map this much
  const Mapping& mapping = *static_cast<Mapping*>(handle);
  const size_t offset = address - mapping.start, first = offset - offset % kHugePage;
  const size_t end = std::min<size_t>(mapping.size, (offset + size + kHugePage - 1) / kHugePage * kHugePage);
  madvise(mapping.start + first, end - first, MADV_DONTNEED);
}
}
#pragma GCC visibility pop
