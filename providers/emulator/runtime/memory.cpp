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

}  // namespace

void Allocation::check_padding() const {
  if (!mapping) return;
  char* const end = start + bytes;
  char* const guard = start + round_up(bytes, kAlignment);
  char* const written = std::find_if(end, guard, [](unsigned char byte) { return byte != kPoison; });
  if (written == guard) return;
  std::fill(end, guard, kPoison);  // so that the next kernel is not blamed too
  fail(hipErrorIllegalAddress, "wrote to ", describe_address(written));
}

void* allocate(size_t bytes, hipMemoryType type, unsigned flags) {
  if (bytes == 0) return nullptr;
  const int device = current_device();
  Table& all = table();
  const std::lock_guard lock(all.mutex);
  const size_t available = machine().memory_bytes - (type == hipMemoryTypeDevice ? all.device_bytes[device] : 0);
  if (bytes > available) {
    fail(hipErrorOutOfMemory, "out of memory: ", bytes, " bytes were asked for, and ", available, " are free");
  }

  auto allocation = std::make_shared<Allocation>();
  const size_t padded = round_up(bytes, kAlignment), pages = round_up(bytes, page_size());
  char* const first_page = allocation->mapping.emplace(pages + 2 * kGuardBytes).open(kGuardBytes, pages);
  std::memset(first_page, kPoison, pages);
  allocation->start = first_page + pages - padded;
  allocation->bytes = bytes;
  allocation->type = type;
  allocation->device = device;
  allocation->flags = flags;
  all.by_start.emplace(allocation->start, allocation);
  all.device_bytes[device] += device_bytes_of(*allocation);
  return allocation->start;
}

void register_host_memory(void* start, size_t bytes, unsigned flags) {
  if (!start || bytes == 0) fail(hipErrorInvalidValue, "there is no memory to pin");
  auto allocation = std::make_shared<Allocation>();
  allocation->start = static_cast<char*>(start);
  allocation->bytes = bytes;
  allocation->type = hipMemoryTypeHost;
  allocation->device = current_device();
  allocation->flags = flags;

  Table& all = table();
  const std::lock_guard lock(all.mutex);
  auto after = all.by_start.lower_bound(allocation->start + bytes);
  if (after != all.by_start.begin()) {
    const Allocation& before = *(--after)->second;
    if (before.start + before.bytes > allocation->start) {
      fail(hipErrorHostMemoryAlreadyRegistered, "the range overlaps memory that the runtime already knows");
    }
  }
  all.by_start.emplace(start, allocation);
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
  const char* const end = allocation->start + allocation->bytes;
  // What follows registered memory is the caller's own.
  return address < end || (address == end && allocation->mapping) ? allocation : nullptr;
}

std::string describe_address(const void* address) {
  Table& all = table();
  const std::lock_guard lock(all.mutex);
  for (const auto& [start, allocation] : all.by_start) {
    if (allocation->mapping && allocation->mapping->contains(address)) {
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
