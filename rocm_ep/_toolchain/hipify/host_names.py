"""Host code: the driver and runtime API, under their CUDA and HIP names."""

import re

from .families import constants, family

# Functions that the driver API and the runtime API both have.
_COMMON_FUNCTIONS = """
    DriverGetVersion DeviceGetAttribute DeviceGetPCIBusId DeviceGetByPCIBusId DeviceCanAccessPeer
    DeviceGetDefaultMemPool MemPoolCreate MemPoolDestroy MemPoolTrimTo MemPoolSetAttribute MemPoolGetAttribute
    StreamCreateWithPriority StreamQuery StreamSynchronize StreamWaitEvent StreamGetFlags StreamGetPriority
    StreamIsCapturing StreamEndCapture StreamAddCallback LaunchHostFunc ThreadExchangeStreamCaptureMode
    EventRecord EventQuery EventSynchronize EventElapsedTime
    GraphCreate GraphDestroy GraphLaunch GraphUpload GraphInstantiate GraphInstantiateWithFlags GraphExecDestroy
    GraphAddEmptyNode GraphAddDependencies GraphExecUpdate
    GraphAddKernelNode GraphKernelNodeSetParams GraphExecKernelNodeSetParams
    StreamDestroy StreamBeginCapture EventDestroy MemGetInfo FuncSetAttribute
"""

# The driver exports each of these as NAME_v2, and cuda.h hides that behind a macro.
_VERSIONED_FUNCTIONS = """
    DeviceTotalMem DeviceGetUuid DevicePrimaryCtxRelease DevicePrimaryCtxReset DevicePrimaryCtxSetFlags
    CtxCreate CtxDestroy CtxPushCurrent CtxPopCurrent ModuleGetGlobal
    MemAlloc:Malloc MemFree:Free MemGetInfo MemGetAddressRange
    MemAllocHost MemHostRegister:HostRegister MemHostGetDevicePointer:HostGetDevicePointer
    MemcpyHtoD MemcpyDtoH MemcpyDtoD MemcpyHtoDAsync MemcpyDtoHAsync MemcpyDtoDAsync MemsetD8 MemsetD16 MemsetD32
    StreamDestroy StreamBeginCapture EventDestroy EventElapsedTime
    GraphInstantiate GraphAddKernelNode GraphKernelNodeSetParams GraphExecKernelNodeSetParams
"""

_DRIVER_FUNCTIONS = """
    Init GetErrorName:DrvGetErrorName GetErrorString:DrvGetErrorString
    DeviceGet DeviceGetCount:GetDeviceCount DeviceGetName DeviceComputeCapability
    DevicePrimaryCtxRetain DevicePrimaryCtxGetState
    CtxGetCurrent CtxSetCurrent CtxGetDevice CtxSynchronize:DeviceSynchronize
    CtxEnablePeerAccess CtxDisablePeerAccess CtxGetStreamPriorityRange:DeviceGetStreamPriorityRange
    ModuleLoad ModuleLoadData ModuleLoadDataEx ModuleUnload ModuleGetFunction FuncGetAttribute
    LaunchKernel:ModuleLaunchKernel LaunchCooperativeKernel:ModuleLaunchCooperativeKernel
    OccupancyMaxActiveBlocksPerMultiprocessor:ModuleOccupancyMaxActiveBlocksPerMultiprocessor
    MemAllocAsync:MallocAsync MemFreeAsync:FreeAsync MemAllocManaged:MallocManaged
    MemHostAlloc:HostMalloc MemFreeHost:HostFree MemHostUnregister:HostUnregister
    MemsetD8Async MemsetD16Async MemsetD32Async MemcpyPeerAsync
    PointerGetAttribute PointerGetAttributes:DrvPointerGetAttributes
    StreamCreate:StreamCreateWithFlags EventCreate:EventCreateWithFlags
"""

_RUNTIME_FUNCTIONS = """
    RuntimeGetVersion GetErrorName GetErrorString GetLastError PeekAtLastError
    GetDevice SetDevice GetDeviceCount GetDeviceProperties SetDeviceFlags DeviceSynchronize DeviceReset
    DeviceEnablePeerAccess DeviceDisablePeerAccess DeviceGetStreamPriorityRange
    Malloc Free MallocAsync FreeAsync MallocManaged MallocPitch
    MallocHost:HostMalloc HostAlloc:HostMalloc FreeHost:HostFree HostRegister HostUnregister HostGetDevicePointer
    Memcpy MemcpyAsync Memcpy2D Memcpy2DAsync MemcpyPeer MemcpyPeerAsync MemcpyToSymbol MemcpyFromSymbol
    Memset MemsetAsync PointerGetAttributes
    StreamCreate StreamCreateWithFlags EventCreate EventCreateWithFlags
    LaunchKernel FuncGetAttributes OccupancyMaxActiveBlocksPerMultiprocessor OccupancyMaxPotentialBlockSize
    LaunchCooperativeKernel FuncSetCacheConfig DeviceGetCacheConfig DeviceSetCacheConfig DeviceGetLimit DeviceSetLimit
    ChooseDevice GetDeviceFlags ThreadSynchronize:DeviceSynchronize ThreadExit:DeviceReset ProfilerStart ProfilerStop
    GetSymbolAddress GetSymbolSize MemcpyToSymbolAsync MemcpyFromSymbolAsync MemAdvise MemPrefetchAsync HostGetFlags
    Memset2D Memset2DAsync Memset3D Memset3DAsync Memcpy3D Memcpy3DAsync Malloc3D MallocFromPoolAsync
    MallocArray Malloc3DArray FreeArray MemcpyToArray Memcpy2DToArray Memcpy2DFromArray StreamAttachMemAsync
    CreateChannelDesc CreateTextureObject DestroyTextureObject CreateSurfaceObject DestroySurfaceObject
    IpcGetMemHandle IpcOpenMemHandle IpcCloseMemHandle IpcGetEventHandle IpcOpenEventHandle
    GraphClone GraphGetNodes GraphAddMemcpyNode GraphAddMemsetNode GraphAddHostNode GraphAddChildGraphNode
"""

_DRIVER_TYPES = """
    result:Error_t device:Device_t deviceptr:Deviceptr_t context:Ctx_t module:Module_t function:Function_t
    stream:Stream_t event:Event_t graph:Graph_t graphNode:GraphNode_t graphExec:GraphExec_t memoryPool:MemPool_t
    device_attribute:DeviceAttribute_t function_attribute:Function_attribute pointer_attribute:Pointer_attribute
    memorytype:MemoryType jit_option:JitOption uuid:UUID hostFn:HostFn_t
    streamCaptureMode:StreamCaptureMode streamCaptureStatus:StreamCaptureStatus
"""

_RUNTIME_TYPES_AND_CONSTANTS = """
    Error:Error_t Error_t Stream_t Event_t Graph_t GraphNode_t GraphExec_t MemPool_t HostFn_t
    DeviceProp:DeviceProp_t DeviceAttr:DeviceAttribute_t PointerAttributes:PointerAttribute_t
    FuncAttributes KernelNodeParams FuncAttributeMaxDynamicSharedMemorySize
    MemcpyKind MemcpyHostToHost MemcpyHostToDevice MemcpyDeviceToHost MemcpyDeviceToDevice MemcpyDefault
    MemoryType MemoryTypeUnregistered MemoryTypeHost MemoryTypeDevice MemoryTypeManaged
    StreamDefault StreamNonBlocking StreamPerThread EventDefault EventBlockingSync EventDisableTiming
    StreamCaptureMode StreamCaptureModeGlobal StreamCaptureModeThreadLocal StreamCaptureModeRelaxed
    StreamCaptureStatus StreamCaptureStatusNone StreamCaptureStatusActive StreamCaptureStatusInvalidated
    HostAllocDefault:HostMallocDefault HostAllocPortable:HostMallocPortable HostAllocMapped:HostMallocMapped
    HostRegisterDefault HostRegisterPortable HostRegisterMapped MemAttachGlobal
    Success ErrorInvalidValue ErrorMemoryAllocation:ErrorOutOfMemory ErrorInitializationError:ErrorNotInitialized
    ErrorNoDevice ErrorInvalidDevice ErrorInsufficientDriver ErrorNotReady ErrorNotSupported ErrorUnknown
    ErrorIllegalAddress ErrorLaunchFailure ErrorLaunchOutOfResources ErrorInvalidConfiguration
    ErrorInvalidResourceHandle:ErrorInvalidHandle ErrorPeerAccessAlreadyEnabled
    ErrorInvalidDevicePointer ErrorInvalidDeviceFunction ErrorInvalidSymbol ErrorInvalidPitchValue ErrorAssert
    ErrorInvalidMemcpyDirection ErrorPeerAccessNotEnabled ErrorPeerAccessUnsupported ErrorSetOnActiveProcess
    ErrorCudartUnloading:ErrorDeinitialized ErrorNoKernelImageForDevice:ErrorNoBinaryForGpu
    ErrorLaunchTimeout:ErrorLaunchTimeOut ErrorHostMemoryAlreadyRegistered ErrorStreamCaptureUnsupported
    FuncAttribute FuncAttributePreferredSharedMemoryCarveout FuncCache:FuncCache_t FuncCachePreferNone
    FuncCachePreferShared FuncCachePreferL1 FuncCachePreferEqual
    Limit:Limit_t LimitStackSize LimitPrintfFifoSize LimitMallocHeapSize
    ComputeMode ComputeModeDefault ComputeModeExclusive ComputeModeProhibited ComputeModeExclusiveProcess
    DeviceScheduleAuto DeviceScheduleSpin DeviceScheduleYield DeviceScheduleBlockingSync DeviceMapHost
    MemoryAdvise MemAdviseSetReadMostly MemAdviseSetPreferredLocation MemAdviseSetAccessedBy CpuDeviceId
    MemAttachHost MemAttachSingle HostAllocWriteCombined:HostMallocWriteCombined MemPoolAttrReleaseThreshold
    IpcMemHandle_t IpcEventHandle_t IpcMemLazyEnablePeerAccess EventInterprocess StreamCallback_t
    Array Array_t Extent Pos PitchedPtr Memcpy3DParms MemsetParams HostNodeParams
    ChannelFormatDesc ChannelFormatKindSigned ChannelFormatKindUnsigned ChannelFormatKindFloat
    TextureObject_t SurfaceObject_t TextureDesc ResourceDesc ResourceTypeArray ResourceTypeLinear ResourceTypePitch2D
    AddressModeWrap AddressModeClamp AddressModeMirror AddressModeBorder FilterModePoint FilterModeLinear
    ReadModeElementType ReadModeNormalizedFloat DataType DataType_t:DataType
"""

_RUNTIME_ATTRIBUTES = """
    MultiProcessorCount:MultiprocessorCount WarpSize MaxThreadsPerBlock MaxThreadsPerMultiProcessor
    MaxSharedMemoryPerBlock MaxSharedMemoryPerBlockOptin:SharedMemPerBlockOptin MaxSharedMemoryPerMultiprocessor
    MaxBlockDimX MaxBlockDimY MaxBlockDimZ MaxGridDimX MaxGridDimY MaxGridDimZ MaxRegistersPerBlock
    ComputeCapabilityMajor ComputeCapabilityMinor ClockRate MemoryClockRate GlobalMemoryBusWidth:MemoryBusWidth
    L2CacheSize Integrated ComputeMode ManagedMemory ConcurrentManagedAccess CooperativeLaunch MemoryPoolsSupported
"""

_DRIVER_ERRORS = """
    INVALID_VALUE OUT_OF_MEMORY NOT_INITIALIZED DEINITIALIZED NO_DEVICE INVALID_DEVICE INVALID_IMAGE INVALID_CONTEXT
    INVALID_HANDLE INVALID_SOURCE NO_BINARY_FOR_GPU FILE_NOT_FOUND NOT_FOUND NOT_READY NOT_SUPPORTED UNKNOWN
    ILLEGAL_ADDRESS LAUNCH_OUT_OF_RESOURCES LAUNCH_FAILED:LaunchFailure LAUNCH_TIMEOUT:LaunchTimeOut
    PEER_ACCESS_ALREADY_ENABLED PEER_ACCESS_UNSUPPORTED CONTEXT_IS_DESTROYED OPERATING_SYSTEM
"""

_DEVICE_ATTRIBUTES = """
    MULTIPROCESSOR_COUNT WARP_SIZE MAX_THREADS_PER_BLOCK MAX_REGISTERS_PER_BLOCK INTEGRATED CLOCK_RATE L2_CACHE_SIZE
    MAX_BLOCK_DIM_X MAX_BLOCK_DIM_Y MAX_BLOCK_DIM_Z MAX_GRID_DIM_X MAX_GRID_DIM_Y MAX_GRID_DIM_Z
    MAX_SHARED_MEMORY_PER_BLOCK MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:SharedMemPerBlockOptin
    COMPUTE_CAPABILITY_MAJOR COMPUTE_CAPABILITY_MINOR PCI_BUS_ID PCI_DEVICE_ID
    CAN_MAP_HOST_MEMORY MANAGED_MEMORY MEMORY_POOLS_SUPPORTED UNIFIED_ADDRESSING
"""

_DRIVER_CONSTANTS = """
    STREAM_DEFAULT STREAM_NON_BLOCKING STREAM_PER_THREAD EVENT_DEFAULT EVENT_BLOCKING_SYNC EVENT_DISABLE_TIMING
    STREAM_CAPTURE_MODE_GLOBAL STREAM_CAPTURE_MODE_THREAD_LOCAL STREAM_CAPTURE_MODE_RELAXED
    STREAM_CAPTURE_STATUS_NONE STREAM_CAPTURE_STATUS_ACTIVE STREAM_CAPTURE_STATUS_INVALIDATED
    MEMORYTYPE_HOST:MemoryTypeHost MEMORYTYPE_DEVICE:MemoryTypeDevice MEMORYTYPE_UNIFIED:MemoryTypeUnified
    MEMHOSTALLOC_PORTABLE:HostMallocPortable MEMHOSTALLOC_DEVICEMAP:HostMallocMapped MEM_ATTACH_GLOBAL
"""

_CAPITALISED_CONSTANTS = """
    POINTER_ATTRIBUTE_MEMORY_TYPE POINTER_ATTRIBUTE_DEVICE_ORDINAL POINTER_ATTRIBUTE_IS_MANAGED
    POINTER_ATTRIBUTE_DEVICE_POINTER POINTER_ATTRIBUTE_HOST_POINTER
    POINTER_ATTRIBUTE_RANGE_START_ADDR POINTER_ATTRIBUTE_RANGE_SIZE
    FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK FUNC_ATTRIBUTE_NUM_REGS FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES
    FUNC_ATTRIBUTE_SHARED_SIZE_BYTES FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    LAUNCH_PARAM_BUFFER_POINTER LAUNCH_PARAM_BUFFER_SIZE LAUNCH_PARAM_END
"""

_VERSIONED = family("cu", "hip", _VERSIONED_FUNCTIONS)

RENAMES = {
    **family("cu", "hip", _COMMON_FUNCTIONS + _DRIVER_FUNCTIONS),
    **_VERSIONED,
    **{f"{name}_v2": equal for name, equal in _VERSIONED.items()},
    **family("cuda", "hip", _COMMON_FUNCTIONS + _RUNTIME_FUNCTIONS + _RUNTIME_TYPES_AND_CONSTANTS),
    **family("CU", "hip", _DRIVER_TYPES),
    **family("CU", "ihip", "ctx_st:Ctx_t mod_st:Module_t func_st:ModuleSymbol_t stream_st:Stream_t event_st:Event_t"),
    **family("CU", "", "graph_st:ihipGraph graphNode_st:hipGraphNode graphExec_st:hipGraphExec"),
    **family("CU_", "HIP_", _CAPITALISED_CONSTANTS),
    **constants("CUDA_ERROR_", "hipError", _DRIVER_ERRORS),
    **constants("CU_DEVICE_ATTRIBUTE_", "hipDeviceAttribute", _DEVICE_ATTRIBUTES),
    **constants("CU_", "hip", _DRIVER_CONSTANTS),
    **family("cudaDevAttr", "hipDeviceAttribute", _RUNTIME_ATTRIBUTES),
    **family("make_cuda", "make_hip", "Extent Pos PitchedPtr"),
    **family("CUDA_", "HIP_", "R_16F R_16BF R_32F R_64F R_8I R_8U R_32I C_16F C_32F C_64F"),
    "CUDA_SUCCESS": "hipSuccess",
    "CUDA_KERNEL_NODE_PARAMS": "hipKernelNodeParams",
    "CUDA_KERNEL_NODE_PARAMS_v2": "hipKernelNodeParams",
}

HEADERS = {
    "cuda.h": "hip/hip_runtime.h",
    "cuda_runtime.h": "hip/hip_runtime.h",
    "cuda_runtime_api.h": "hip/hip_runtime_api.h",
    "cuda_fp16.h": "hip/hip_fp16.h",
    "cuda_bf16.h": "hip/hip_bf16.h",
    "cuda_fp8.h": "hip/hip_fp8.h",
    "cuda_profiler_api.h": "hip/hip_runtime_api.h",
    "device_launch_parameters.h": "hip/hip_runtime.h",
    "vector_types.h": "hip/hip_vector_types.h",
    "cooperative_groups.h": "hip/hip_cooperative_groups.h",
}

VENDOR_HEADER = re.compile(
    r"cuda[_/]|cu(?:blas|dnn|fft|rand|sparse|solver|tlass)|cub/|cooperative_groups/|nvtx3/|(?:nvrtc|mma|nccl|nvml)\.h"
)

# The first word of every name in NVIDIA's API. A project's own cudaCheck, CU_TRY or CudaStream starts otherwise.
_API_WORDS = """
    Access Address Array Async Atomic Boundary CG Channel Checkpoint Child Choose Cig Cluster Compute Computemode
    Conditional Coredump Cpu Create Ctx Cubemap Data Destroy Dev Device Driver Egl EGL Emulation Enable Error Event
    Exec Extent External Filter Flush Format Free Func Function Get GL GPU Graph Graphics Green Host Import Init
    Invalid Ipc Jit Kernel Launch Library Limit Link Log Logs Malloc Mem Memcpy Memory Memset Mipmapped Module
    Multicast Nv Occupancy Offset Output Param Peek Peer Pitched Pointer Pos Prefer Process Profiler Read Res Resource
    Round Runtime Set Shared Sharedmem Signal Stream Surf Surface Sync Synchronization Tensor Tex Texture Thread User
    UUID VDPAU Wait Clique Execution Fabric Logical Workqueue
"""
_WORD = "|".join(_API_WORDS.split())

VENDOR_NAME = re.compile(
    rf"""
      cu(?:da)?(?:{_WORD})(?![a-z])
    | CU(?:{_WORD}|{_WORD.lower()})
    | CU_(?:{_WORD.upper()}|AD|MEM[A-Z]+|OUT|TARGET|TR|TRSA|TRSF)_
    | CUDA_(?:ARRAY3D|ARRAY|COOPERATIVE|EGL|EMULATION|ERROR|EXTERNAL|GRAPH|IPC|NVSCISYNC|POINTER|RESOURCE|TEXTURE)_
    | CUDA_FABRIC_
    | CUDA_(?:[RC]_\d|MEMCPY[23]D|VERSION$|[A-Z_]+_PARAMS) | CUDART_VERSION$ | cuuint\d
    | (?:nvrtc|cublas|cudnn|cufft|curand|cusparse|cusolver|nvtx|nvml)[A-Z]
    | NVRTC_(?:SUCCESS|ERROR_) | CUBLASLT_
    | CUBLAS_(?:STATUS|OP|GEMM|COMPUTE|[A-Z0-9_]+(?=_MATH$))_
    | CUDNN_(?:STATUS|DATA|TENSOR|CONVOLUTION|ACTIVATION|POOLING|SOFTMAX|BATCHNORM|RNN|ATTR|BACKEND)_
    | CUDNN_(?:CONVOLUTION|[A-Z_]+_MATH\w*)$
    """,
    re.VERBOSE,
)
