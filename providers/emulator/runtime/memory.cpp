#include "memory.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

#include "machine.h"

namespace emulator {
namespace {

constexpr size_t kAlignment = 256;

struct Table {
  std::mutex mutex;
  std::map<const void*, std::shared_ptr<const Allocation>> by_start;
  size_t device_bytes[kDeviceCount] = {};
};

Table& table() {
  static Table& instance = *new Table;
  return instance;
}

size_t device_bytes_of(const Allocation& allocation) {
  return allocation.type == hipMemoryTypeDevice ? allocation.bytes : 0;
}

void check_untouched(char* start, char* end) {
  const auto is_poison = [](unsigned char byte) { return byte == kPoison; };
  if (start == end || (is_poison(*start) && std::memcmp(start, start + 1, end - start - 1) == 0)) return;
  const char* const written = std::find_if_not(start, end, is_poison);
  std::fill(start, end, kPoison);  // so that the next kernel is not blamed too
  fail(hipErrorIllegalAddress, "wrote to ", describe_address(written));
}

}  // namespace

Allocation::Allocation(size_t bytes, hipMemoryType type, std::shared_ptr<const Allocation> cached_from)
    : mapping(round_up(bytes, page_size()) + 2 * kGuardBytes),
      bytes(bytes),
      type(type),
      device(current_device()),
      cached_from(std::move(cached_from)) {
  const size_t pages = round_up(bytes, page_size());
  char* const first_page = mapping.open(kGuardBytes, pages);
  std::memset(first_page, kPoison, pages);
  start = first_page + pages - round_up(bytes, kAlignment);
}

void Allocation::check_padding() const {
  check_untouched(mapping.start() + kGuardBytes, start);
  check_untouched(start + bytes, start + round_up(bytes, kAlignment));
}

void* allocate(size_t bytes, hipMemoryType type, std::shared_ptr<const Allocation> cached_from) {
  if (bytes == 0) return nullptr;
  const int device = current_device();
  Table& all = table();
  const std::lock_guard lock(all.mutex);
  const size_t available = machine().memory_bytes - (type == hipMemoryTypeDevice ? all.device_bytes[device] : 0);
  if (bytes > available) {
    fail(hipErrorOutOfMemory, "out of memory: ", bytes, " bytes were asked for, and ", available, " are free");
  }

  const auto allocation = std::make_shared<const Allocation>(bytes, type, std::move(cached_from));
  all.by_start.emplace(allocation->start, allocation);
  all.device_bytes[device] += device_bytes_of(*allocation);
  return allocation->start;
}

void release(const Allocation& allocation) {
  Table& all = table();
  const std::lock_guard lock(all.mutex);
  if (!all.by_start.erase(allocation.start)) fail(hipErrorInvalidValue, "the memory was freed twice");
  all.device_bytes[allocation.device] -= device_bytes_of(allocation);
}

std::shared_ptr<const Allocation> find_allocation(const void* address) {
  Table& all = table();
  const std::lock_guard lock(all.mutex);
  auto after = all.by_start.upper_bound(address);
  if (after == all.by_start.begin()) return nullptr;
  const auto& allocation = (--after)->second;
  return address <= allocation->start + allocation->bytes ? allocation : nullptr;
}

std::shared_ptr<const Allocation> find_cached_view(const Allocation& host) {
  Table& all = table();
  const std::lock_guard lock(all.mutex);
  for (const auto& [start, allocation] : all.by_start) {
    if (allocation->cached_from.get() == &host) return allocation;
  }
  return nullptr;
}

std::string describe_address(const void* address) {
  Table& all = table();
  const std::lock_guard lock(all.mutex);
  for (const auto& [start, allocation] : all.by_start) {
    if (allocation->mapping.contains(address)) {
      return join("offset ", static_cast<const char*>(address) - allocation->start, " of an allocation of ",
                  allocation->bytes, " bytes");
    }
  }
  return join("address ", address, ", which is in no allocation");
}

size_t allocated_bytes(int device) {
  Table& all = table();
  const std::lock_guard lock(all.mutex);
  return all.device_bytes[device];
}

}  // namespace emulator
