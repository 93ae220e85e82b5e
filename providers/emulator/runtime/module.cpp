#include "module.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>

#include "machine.h"
#include "workers.h"

namespace emulator {
namespace {

#ifdef __x86_64__
constexpr unsigned kHostMachine = EM_X86_64, kRelative = R_X86_64_RELATIVE, kAbsolute = R_X86_64_64,
                   kGlobalData = R_X86_64_GLOB_DAT, kJumpSlot = R_X86_64_JUMP_SLOT, kThreadOffset = R_X86_64_TPOFF64;
#else
constexpr unsigned kHostMachine = EM_AARCH64, kRelative = R_AARCH64_RELATIVE, kAbsolute = R_AARCH64_ABS64,
                   kGlobalData = R_AARCH64_GLOB_DAT, kJumpSlot = R_AARCH64_JUMP_SLOT,
                   kThreadOffset = R_AARCH64_TLS_TPREL;
#endif

constexpr char kMagic[] = "ROCMEPEM";
constexpr std::string_view kKernelPrefix = "emulator_kernel_";

struct ImageHeader {
  char magic[8];
  uint32_t abi_version;
  uint32_t elf_checksum;  // Adler-32
  uint64_t elf_bytes;
  char arch[16];
};

uint32_t adler32(std::string_view bytes) {
  constexpr uint64_t kModulus = 65521;
  constexpr size_t kBytesPerReduction = 1 << 20;
  uint64_t low = 1, high = 0;
  for (size_t start = 0; start < bytes.size(); start += kBytesPerReduction) {
    for (const unsigned char byte : bytes.substr(start, kBytesPerReduction)) high += low += byte;
    low %= kModulus;
    high %= kModulus;
  }
  return high << 16 | low;
}

template <class T>
T read(std::string_view elf, size_t table, size_t index = 0) {
  const size_t offset = table + index * sizeof(T);
  if (offset > elf.size() || elf.size() - offset < sizeof(T)) fail(hipErrorInvalidImage, "the image is cut short");
  T value;
  std::memcpy(&value, elf.data() + offset, sizeof(T));
  return value;
}

std::string_view unwrap(const char* image) {
  if (std::strncmp(image, kMagic, sizeof ImageHeader::magic) != 0) {
    fail(std::strncmp(image, ELFMAG, SELFMAG) == 0 ? hipErrorNoBinaryForGpu : hipErrorInvalidImage,
         "the image was not built for the emulated device; compile for emulated-", machine().arch);
  }
  const auto header = read<ImageHeader>({image, sizeof(ImageHeader)}, 0);
  if (header.abi_version != kAbiVersion) {
    fail(hipErrorInvalidImage, "the image and the emulated device come from different versions; reinstall rocm-ep");
  }
  const std::string_view arch(header.arch, strnlen(header.arch, sizeof header.arch));
  if (arch != machine().arch) {
    fail(hipErrorNoBinaryForGpu, "the image was built for ", arch, ", and the device is ", machine().arch);
  }
  const std::string_view elf(image + sizeof header, header.elf_bytes);
  if (adler32(elf) != header.elf_checksum) fail(hipErrorInvalidImage, "the image is corrupt");
  if (read<Elf64_Ehdr>(elf, 0).e_machine != kHostMachine) {
    fail(hipErrorNoBinaryForGpu, "the image was built on another kind of processor; compile it again here");
  }
  return elf;
}

void* find_import(const std::string& name, bool is_weak) {
  if (name == "emulator_wait") return reinterpret_cast<void*>(BlockRunner::wait);
  static void* const math_library = dlopen("libm.so.6", RTLD_NOW);  // which brings the C library too
  void* const address = dlsym(math_library, name.c_str());
  if (!address && !is_weak) fail(hipErrorInvalidImage, "the image uses ", name, ", which is not defined");
  return address;
}

std::optional<size_t> find_position_variable(const std::string& name) {
  if (name == "threadIdx") return offsetof(Position, thread);
  if (name == "blockIdx") return offsetof(Position, block);
  if (name == "blockDim") return offsetof(Position, block_size);
  if (name == "gridDim") return offsetof(Position, grid_size);
  return std::nullopt;
}

}  // namespace

Module::Module(const void* image) : device_(current_device()) {
  const std::string_view elf = unwrap(&required(static_cast<const char*>(image)));
  map_segments(elf);
  link(elf);
}

void Module::map_segments(std::string_view elf) {
  const auto header = read<Elf64_Ehdr>(elf, 0);
  std::vector<Elf64_Phdr> segments;
  size_t span = 0;
  for (unsigned i = 0; i < header.e_phnum; ++i) {
    const auto segment = read<Elf64_Phdr>(elf, header.e_phoff, i);
    if (segment.p_type == PT_TLS) static_lds_bytes_ = segment.p_memsz;
    if (segment.p_type != PT_LOAD) continue;
    segments.push_back(segment);
    span = std::max<size_t>(span, segment.p_vaddr + segment.p_memsz);
  }
  if (static_lds_bytes_ > kStaticLdsCapacity) fail(hipErrorInvalidImage, "the image has too much static LDS");

  char* const base = memory_.emplace(span).open(0, span);
  for (const Elf64_Phdr& segment : segments) elf.copy(base + segment.p_vaddr, segment.p_filesz, segment.p_offset);
  for (const Elf64_Phdr& segment : segments) {
    if (!(segment.p_flags & PF_X)) continue;
    const size_t start = segment.p_vaddr / page_size() * page_size(), end = segment.p_vaddr + segment.p_memsz;
    __builtin___clear_cache(base + start, base + end);
    memory_->open(start, end - start, PROT_READ | PROT_EXEC);
  }
}

void Module::link(std::string_view elf) {
  const auto header = read<Elf64_Ehdr>(elf, 0);
  const auto section_at = [&](unsigned index) { return read<Elf64_Shdr>(elf, header.e_shoff, index); };
  const auto name_of = [&](const Elf64_Shdr& symbols, const Elf64_Sym& symbol) {
    const std::string_view rest = elf.substr(section_at(symbols.sh_link).sh_offset + symbol.st_name);
    return std::string(rest.substr(0, rest.find('\0')));
  };

  for (unsigned index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr section = section_at(index);
    if (section.sh_type == SHT_INIT_ARRAY) {
      fail(hipErrorInvalidImage, "the image has a variable that needs code to initialise it, which a GPU cannot run");
    }
    for (size_t i = 0; section.sh_type == SHT_RELA && i < section.sh_size / sizeof(Elf64_Rela); ++i) {
      const auto relocation = read<Elf64_Rela>(elf, section.sh_offset, i);
      const Elf64_Shdr symbols = section_at(section.sh_link);
      const auto symbol = read<Elf64_Sym>(elf, symbols.sh_offset, ELF64_R_SYM(relocation.r_info));
      relocate(relocation, symbol, name_of(symbols, symbol));
    }
    for (size_t i = 0; section.sh_type == SHT_DYNSYM && i < section.sh_size / sizeof(Elf64_Sym); ++i) {
      const auto symbol = read<Elf64_Sym>(elf, section.sh_offset, i);
      const std::string name = name_of(section, symbol);
      if (!name.starts_with(kKernelPrefix)) continue;
      kernels_[name.substr(kKernelPrefix.size())] = reinterpret_cast<Kernel*>(memory_->start() + symbol.st_value);
    }
  }
}

void Module::relocate(const Elf64_Rela& relocation, const Elf64_Sym& symbol, const std::string& name) {
  char* const base = memory_->start();
  int64_t* const slot = reinterpret_cast<int64_t*>(base + relocation.r_offset);
  const bool imported = symbol.st_shndx == SHN_UNDEF && !name.empty();
  switch (const unsigned type = ELF64_R_TYPE(relocation.r_info)) {
    case kRelative:
    case kAbsolute:
    case kGlobalData:
    case kJumpSlot: {
      const bool is_weak = ELF64_ST_BIND(symbol.st_info) == STB_WEAK;
      *slot = reinterpret_cast<int64_t>(imported ? find_import(name, is_weak) : base + symbol.st_value);
      *slot += relocation.r_addend;
      return;
    }
    case kThreadOffset:
      if (!imported) {
        *slot = static_lds_offset() + symbol.st_value + relocation.r_addend;
      } else if (const auto variable = find_position_variable(name)) {
        *slot = position_offset() + *variable + relocation.r_addend;
      } else {
        dynamic_lds_slots_.push_back(slot);
      }
      return;
    default:
      if (type != 0) fail(hipErrorInvalidImage, "the image has a relocation of unknown type ", type);
  }
}

const Kernel& Module::kernel(const std::string& name) const {
  const auto found = kernels_.find(name);
  if (found == kernels_.end()) fail(hipErrorNotFound, "the module has no kernel called ", name);
  return *found->second;
}

void Module::place_dynamic_lds(size_t bytes) const {
  for (int64_t* slot : dynamic_lds_slots_) *slot = dynamic_lds_offset(bytes);
}

}  // namespace emulator
