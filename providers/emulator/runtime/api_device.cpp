// HIP's device queries.
#include <climits>
#include <cstdio>

#include "counts.h"
#include "machine.h"
#include "memory.h"
#include "stream.h"

namespace emulator {
namespace {

constexpr int kHipVersion = 60300000;  // 6.3.0

hipDeviceProp_tR0600 properties_of(int device) {
  check_device(device);
  const std::string& arch = machine().arch;
  hipDeviceProp_tR0600 result = {};
  std::snprintf(result.name, sizeof result.name, "Emulated %s", arch.c_str());
  std::snprintf(result.gcnArchName, sizeof result.gcnArchName, "%s", arch.c_str());
  result.major = std::stoi(arch.substr(3, arch.size() - 5));
  result.minor = std::stoi(arch.substr(arch.size() - 2, 1), nullptr, 16);
  result.totalGlobalMem = machine().memory_bytes;
  result.sharedMemPerBlock = result.sharedMemPerBlockOptin = result.maxSharedMemoryPerMultiProcessor = kLdsBytes;
  result.warpSize = machine().wave_size;
  result.multiProcessorCount = machine().compute_units;
  result.integrated = machine().is_integrated;
  result.maxThreadsPerBlock = kMaxBlockThreads;
  result.maxThreadsPerMultiProcessor = 2 * kMaxBlockThreads;
  for (int& limit : result.maxThreadsDim) limit = kMaxBlockThreads;
  for (int& limit : result.maxGridSize) limit = INT_MAX;
  result.clockRate = 1'000'000;  // kHz
  result.l2CacheSize = 4 << 20;
  result.pciBusID = machine().visible_devices[device];
  result.managedMemory = result.canMapHostMemory = result.unifiedAddressing = 1;
  return result;
}

int attribute_of(const hipDeviceProp_tR0600& device, hipDeviceAttribute_t attribute) {
  // clang-format off
  switch (attribute) {
    case hipDeviceAttributeCanMapHostMemory: return device.canMapHostMemory;
    case hipDeviceAttributeClockRate: return device.clockRate;
    case hipDeviceAttributeIntegrated: return device.integrated;
    case hipDeviceAttributeL2CacheSize: return device.l2CacheSize;
    case hipDeviceAttributeComputeCapabilityMajor: return device.major;
    case hipDeviceAttributeComputeCapabilityMinor: return device.minor;
    case hipDeviceAttributeManagedMemory: return device.managedMemory;
    case hipDeviceAttributeMaxBlockDimX: return device.maxThreadsDim[0];
    case hipDeviceAttributeMaxBlockDimY: return device.maxThreadsDim[1];
    case hipDeviceAttributeMaxBlockDimZ: return device.maxThreadsDim[2];
    case hipDeviceAttributeMaxGridDimX: return device.maxGridSize[0];
    case hipDeviceAttributeMaxGridDimY: return device.maxGridSize[1];
    case hipDeviceAttributeMaxGridDimZ: return device.maxGridSize[2];
    case hipDeviceAttributeMaxThreadsPerBlock: return device.maxThreadsPerBlock;
    case hipDeviceAttributeMaxThreadsPerMultiProcessor: return device.maxThreadsPerMultiProcessor;
    case hipDeviceAttributeMultiprocessorCount: return device.multiProcessorCount;
    case hipDeviceAttributePciBusId: return device.pciBusID;
    case hipDeviceAttributeMaxSharedMemoryPerBlock: return device.sharedMemPerBlock;
    case hipDeviceAttributeSharedMemPerBlockOptin: return device.sharedMemPerBlockOptin;
    case hipDeviceAttributeMaxSharedMemoryPerMultiprocessor: return device.maxSharedMemoryPerMultiProcessor;
    case hipDeviceAttributeUnifiedAddressing: return device.unifiedAddressing;
    case hipDeviceAttributeWarpSize: return device.warpSize;
  }
  // clang-format on
  fail(hipErrorInvalidValue, "the emulated device does not have attribute ", attribute);
}

}  // namespace

HIP_API hipError_t hipInit(unsigned flags) {
  return api([&] {
    if (flags != 0) fail(hipErrorInvalidValue, "the flags must be 0");
  });
}

HIP_API hipError_t hipRuntimeGetVersion(int* version) {
  return api([&] { required(version) = kHipVersion; });
}

HIP_API hipError_t hipGetDeviceCount(int* count) {
  if (count) *count = 0;
  return api([&] { required(count) = machine().visible_devices.size(); });
}

HIP_API hipError_t hipGetDevice(int* device) {
  return api([&] { required(device) = current_device(); });
}

HIP_API hipError_t hipSetDevice(int device) {
  return api([&] { set_current_device(device); });
}

HIP_API hipError_t hipDeviceGet(int* device, int ordinal) {
  return api([&] {
    check_device(ordinal);
    required(device) = ordinal;
  });
}

HIP_API hipError_t hipGetDevicePropertiesR0600(hipDeviceProp_tR0600* properties, int device) {
  return api([&] { required(properties) = properties_of(device); });
}

HIP_API hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device) {
  return api([&] { required(value) = attribute_of(properties_of(device), attribute); });
}

HIP_API hipError_t hipDeviceGetName(char* name, int capacity, int device) {
  return api([&] {
    if (!name || capacity <= 0) fail(hipErrorInvalidValue, "there is no room for the name");
    name[std::string(properties_of(device).name).copy(name, capacity - 1)] = '\0';
  });
}

HIP_API hipError_t hipDeviceTotalMem(size_t* bytes, int device) {
  return api([&] { required(bytes) = properties_of(device).totalGlobalMem; });
}

HIP_API hipError_t hipMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
  return api([&] {
    required(total_bytes) = machine().memory_bytes;
    required(free_bytes) = machine().memory_bytes - allocated_bytes(current_device());
  });
}

HIP_API hipError_t hipDeviceSynchronize() {
  return api([] { synchronise_device(current_device()); });
}

// Not HIP's. Gives the counts since its last call.
HIP_API hipError_t hipEmulatorTakeCounts(std::uint64_t* values, size_t size) {
  return api([&] {
    if (!values || size != kCountKinds) fail(hipErrorInvalidValue, "there are ", kCountKinds, " counts");
    for (size_t i = 0; i < size; ++i) values[i] = counts[i].exchange(0);
  });
}

}  // namespace emulator
