// The types and constants of HIP 6's binary interface that the emulated runtime uses.
#pragma once

#include <cstddef>

// name, value, description
#define EMULATOR_HIP_ERRORS(X)                                                  \
  X(hipSuccess, 0, "no error")                                                  \
  X(hipErrorInvalidValue, 1, "invalid argument")                                \
  X(hipErrorOutOfMemory, 2, "out of memory")                                    \
  X(hipErrorNotInitialized, 3, "the runtime is not initialised")                \
  X(hipErrorInvalidConfiguration, 9, "invalid launch configuration")            \
  X(hipErrorInvalidDevicePointer, 17, "invalid device pointer")                 \
  X(hipErrorInvalidMemcpyDirection, 21, "invalid direction of copy")            \
  X(hipErrorNoDevice, 100, "no device")                                         \
  X(hipErrorInvalidDevice, 101, "invalid device")                               \
  X(hipErrorInvalidImage, 200, "invalid image")                                 \
  X(hipErrorNoBinaryForGpu, 209, "the image holds no code for this device")     \
  X(hipErrorInvalidHandle, 400, "invalid handle")                               \
  X(hipErrorNotFound, 500, "symbol not found")                                  \
  X(hipErrorNotReady, 600, "the work is not done yet")                          \
  X(hipErrorIllegalAddress, 700, "a kernel used an illegal address")            \
  X(hipErrorLaunchFailure, 719, "a launch failed")                              \
  X(hipErrorNotSupported, 801, "not supported")                                 \
  X(hipErrorUnknown, 999, "unknown error")

enum hipError_t : int {
#define EMULATOR_ENUMERATOR(name, value, description) name = value,
  EMULATOR_HIP_ERRORS(EMULATOR_ENUMERATOR)
#undef EMULATOR_ENUMERATOR
};

enum hipMemcpyKind : int {
  hipMemcpyHostToHost = 0,
  hipMemcpyHostToDevice = 1,
  hipMemcpyDeviceToHost = 2,
  hipMemcpyDeviceToDevice = 3,
  hipMemcpyDefault = 4,
};

enum hipMemoryType : int {
  hipMemoryTypeHost = 1,
  hipMemoryTypeDevice = 2,
  hipMemoryTypeManaged = 3,
};

enum hipDeviceAttribute_t : int {
  hipDeviceAttributeCanMapHostMemory = 3,
  hipDeviceAttributeClockRate = 5,
  hipDeviceAttributeIntegrated = 16,
  hipDeviceAttributeL2CacheSize = 19,
  hipDeviceAttributeComputeCapabilityMajor = 23,
  hipDeviceAttributeManagedMemory = 24,
  hipDeviceAttributeMaxBlockDimX = 26,
  hipDeviceAttributeMaxBlockDimY = 27,
  hipDeviceAttributeMaxBlockDimZ = 28,
  hipDeviceAttributeMaxGridDimX = 29,
  hipDeviceAttributeMaxGridDimY = 30,
  hipDeviceAttributeMaxGridDimZ = 31,
  hipDeviceAttributeMaxThreadsPerBlock = 56,
  hipDeviceAttributeMaxThreadsPerMultiProcessor = 57,
  hipDeviceAttributeComputeCapabilityMinor = 61,
  hipDeviceAttributeMultiprocessorCount = 63,
  hipDeviceAttributePciBusId = 67,
  hipDeviceAttributeMaxSharedMemoryPerBlock = 74,
  hipDeviceAttributeSharedMemPerBlockOptin = 75,
  hipDeviceAttributeUnifiedAddressing = 85,
  hipDeviceAttributeWarpSize = 87,
  hipDeviceAttributeMaxSharedMemoryPerMultiprocessor = 10002,
};

enum hipPointer_attribute : int {
  HIP_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
  HIP_POINTER_ATTRIBUTE_DEVICE_POINTER = 3,
  HIP_POINTER_ATTRIBUTE_IS_MANAGED = 8,
  HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
  HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
};

constexpr unsigned hipStreamNonBlocking = 1;
constexpr unsigned hipEventDisableTiming = 2;
constexpr unsigned hipEventReleaseToSystem = 0x80000000;
constexpr unsigned hipHostMallocNonCoherent = 0x80000000;

using hipStream_t = struct ihipStream_t*;
using hipEvent_t = struct ihipEvent_t*;
using hipModule_t = struct ihipModule_t*;
using hipFunction_t = struct ihipModuleSymbol_t*;
using hipGraph_t = struct ihipGraph*;
using hipGraphNode_t = struct hipGraphNode*;
using hipGraphExec_t = struct hipGraphExec*;

struct dim3 {
  unsigned x, y, z;
};

struct hipKernelNodeParams {
  dim3 blockDim;
  void** extra;
  void* func;
  dim3 gridDim;
  void** kernelParams;
  unsigned sharedMemBytes;
};

// The fields that we leave at zero have no names here.
struct hipDeviceProp_tR0600 {
  char name[256];
  char unused0[32];
  size_t totalGlobalMem;
  size_t sharedMemPerBlock;
  int regsPerBlock;
  int warpSize;
  size_t memPitch;
  int maxThreadsPerBlock;
  int maxThreadsDim[3];
  int maxGridSize[3];
  int clockRate;
  size_t totalConstMem;
  int major;
  int minor;
  char unused1[20];
  int multiProcessorCount;
  int kernelExecTimeoutEnabled;
  int integrated;
  int canMapHostMemory;
  char unused2[180];
  int pciBusID;
  char unused3[16];
  int unifiedAddressing;
  char unused4[8];
  int l2CacheSize;
  int persistingL2CacheMaxSize;
  int maxThreadsPerMultiProcessor;
  char unused5[24];
  int managedMemory;
  char unused6[40];
  size_t sharedMemPerBlockOptin;
  char unused7[456];
  char gcnArchName[256];
  size_t maxSharedMemoryPerMultiProcessor;
  char unused8[48];
};
static_assert(sizeof(hipDeviceProp_tR0600) == 1472);
