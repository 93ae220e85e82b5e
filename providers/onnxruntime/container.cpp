#include "container.h"

#include <array>
#include <cstdint>
#include <cstring>

#include "portable/error.h"

namespace rocm_ep {
namespace {

constexpr uint32_t kFormat = 1;
constexpr size_t kFirstPlan = 3;

struct Header {
  char magic[8];
  uint32_t format, section_count;
};

struct Section {
  uint64_t offset, length;
  uint32_t checksum, zero;
};

// Table k is the checksum of a byte that k zeros follow, so that eight bytes can be taken at a time.
constexpr auto kCrcTables = [] {
  std::array<std::array<uint32_t, 256>, 8> tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t crc = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc & 1 ? 0xedb88320 : 0);
      table[byte] = crc;
    }
  }
  return tables;
}();

template <class T>
T read_at(std::string_view bytes, size_t offset) {
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

uint32_t crc32(std::string_view bytes) {
  uint32_t crc = ~0u;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    const uint64_t word = read_at<uint64_t>(bytes, 0) ^ crc;
    crc = 0;
    for (int i = 0; i < 8; ++i) crc ^= kCrcTables[7 - i][(word >> 8 * i) & 0xff];
  }
  for (const unsigned char byte : bytes) crc = (crc >> 8) ^ kCrcTables[0][(crc ^ byte) & 0xff];
  return ~crc;
}

[[noreturn]] void refuse_container(const char* cause) {
  fail(ROCM_EP_INVALID_BLOB, "The compiled model is damaged: ", cause,
       ". Copy it again, or run `rocm-ep compile` again.");
}

size_t position_of(std::string_view target, std::string_view targets) {
  std::istringstream list{std::string(targets)};
  size_t position = 0;
  for (std::string item; std::getline(list, item, ','); ++position) {
    if (item == target) return position;
  }
  fail(ROCM_EP_INVALID_BLOB, "The model was compiled for ", targets, ", and this device is ", target,
       ". Run `rocm-ep compile MODEL --target ", target, " -o FILE` on it.");
}

}  // namespace

std::string_view find_plan(const ReadContainer& read, std::string_view targets, std::string_view target) {
  const std::string_view start = read(0, sizeof(Header));
  if (start.size() < sizeof(Header) || !start.starts_with("ROCMEPCX")) {
    refuse_container("it does not start as one that rocm-ep wrote");
  }
  const auto header = read_at<Header>(start, 0);
  if (header.format > kFormat) {
    fail(ROCM_EP_INVALID_BLOB, "The compiled model is in format ", header.format, ", and this rocm-ep reads up to ",
         kFormat, ". Upgrade rocm-ep, or compile the original model with this one.");
  }
  const size_t index = kFirstPlan + position_of(target, targets);
  const std::string_view row = read(sizeof(Header) + index * sizeof(Section), sizeof(Section));
  if (index >= header.section_count || row.size() < sizeof(Section)) {
    refuse_container("its table of sections is incomplete");
  }
  const auto section = read_at<Section>(row, 0);
  const std::string_view plan = read(section.offset, section.length);
  if (plan.size() < section.length) refuse_container("it is truncated");
  if (crc32(plan) != section.checksum) refuse_container("the checksum of its plan is wrong");
  return plan;
}

}  // namespace rocm_ep
