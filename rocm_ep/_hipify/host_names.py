"""Host code: the driver and runtime API, under their CUDA and HIP names."""

import re


def _family(cuda_prefix: str, hip_prefix: str, stems: str) -> dict[str, str]:
    """Names that differ only in their prefix. `Stem:Other` is one whose stem changes too."""
    return {cuda_prefix + stem.partition(":")[0]: hip_prefix + stem.rpartition(":")[2] for stem in stems.split()}


def _constants(cuda_prefix: str, hip_prefix: str, stems: str) -> dict[str, str]:
    """As `_family`, where CUDA writes LIKE_THIS and HIP LikeThis."""
    pairs = (stem.partition(":") for stem in stems.split())
    return {cuda_prefix + stem: hip_prefix + (other or stem.title().replace("_", "")) for stem, _, other in pairs}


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
    LaunchKernel FuncGetAttributes OccupancyMaxActiveBlocksPerMultiprocessor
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
    DevAttrMultiProcessorCount:DeviceAttributeMultiprocessorCount DevAttrWarpSize:DeviceAttributeWarpSize
    DevAttrMaxThreadsPerBlock:DeviceAttributeMaxThreadsPerBlock
    DevAttrMaxSharedMemoryPerBlock:DeviceAttributeMaxSharedMemoryPerBlock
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

_VERSIONED = _family("cu", "hip", _VERSIONED_FUNCTIONS)

RENAMES = {
    **_family("cu", "hip", _COMMON_FUNCTIONS + _DRIVER_FUNCTIONS),
    **_VERSIONED,
    **{f"{name}_v2": equal for name, equal in _VERSIONED.items()},
    **_family("cuda", "hip", _COMMON_FUNCTIONS + _RUNTIME_FUNCTIONS + _RUNTIME_TYPES_AND_CONSTANTS),
    **_family("CU", "hip", _DRIVER_TYPES),
    **_family("CU", "ihip", "ctx_st:Ctx_t mod_st:Module_t func_st:ModuleSymbol_t stream_st:Stream_t event_st:Event_t"),
    **_family("CU", "", "graph_st:ihipGraph graphNode_st:hipGraphNode graphExec_st:hipGraphExec"),
    **_family("CU_", "HIP_", _CAPITALISED_CONSTANTS),
    **_constants("CUDA_ERROR_", "hipError", _DRIVER_ERRORS),
    **_constants("CU_DEVICE_ATTRIBUTE_", "hipDeviceAttribute", _DEVICE_ATTRIBUTES),
    **_constants("CU_", "hip", _DRIVER_CONSTANTS),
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
}

VENDOR_HEADER = re.compile(r"cuda[_/]|cu(?:blas|dnn|fft|rand|sparse|solver|tlass)|cub/|nvrtc\.h|mma\.h")

# The first word of every name in NVIDIA's API. A project's own cudaCheck, CU_TRY or CudaStream starts otherwise.
_API_WORDS = """
    Access Address Array Async Atomic Boundary CG Channel Checkpoint Child Choose Cig Cluster Compute Computemode
    Conditional Coredump Cpu Create Ctx Cubemap Data Destroy Dev Device Driver Egl EGL Emulation Enable Error Event
    Exec Extent External Filter Flush Format Free Func Function Get GL GPU Graph Graphics Green Host Import Init
    Invalid Ipc Jit Kernel Launch Library Limit Link Log Logs Malloc Mem Memcpy Memory Memset Mipmapped Module
    Multicast Nv Occupancy Offset Output Param Peek Peer Pitched Pointer Pos Prefer Process Profiler Read Res Resource
    Round Runtime Set Shared Sharedmem Signal Stream Surf Surface Sync Synchronization Tensor Tex Texture Thread User
    UUID VDPAU Wait
"""
_WORD = "|".join(_API_WORDS.split())

VENDOR_NAME = re.compile(
    rf"""
      cu(?:da)?(?:{_WORD})(?![a-z])
    | CU(?:{_WORD}|{_WORD.lower()})
    | CU_(?:{_WORD.upper()}|AD|MEM[A-Z]+|OUT|TARGET|TR|TRSA|TRSF)_
    | CUDA_(?:ARRAY3D|ARRAY|COOPERATIVE|EGL|EMULATION|ERROR|EXTERNAL|GRAPH|IPC|NVSCISYNC|POINTER|RESOURCE|TEXTURE)_
    | CUDA_(?:[RC]_\d|MEMCPY[23]D|VERSION$|[A-Z_]+_PARAMS) | CUDART_VERSION$ | cuuint\d
    | (?:nvrtc|cublas|cudnn|cufft|curand|cusparse|cusolver)[A-Z]
    | (?:NVRTC|CUBLAS|CUDNN)_(?:SUCCESS|ERROR_|STATUS_)
    """,
    re.VERBOSE,
)
