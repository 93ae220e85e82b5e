// The part of ONNX Runtime's C interface that the plugin uses, declared here because its wheels have no headers.
// tests/plugin/declarations.cpp checks every list below against the real ones.
#pragma once

#include <cstddef>
#include <cstdint>

// clang-format off
#define ROCM_EP_ORT_HANDLES(X) \
  X(OrtStatus) X(OrtApi) X(OrtEpApi) X(OrtModelEditorApi) X(OrtLogger) X(OrtSessionOptions) X(OrtRunOptions) \
  X(OrtKeyValuePairs) X(OrtHardwareDevice) X(OrtEpDevice) X(OrtMemoryInfo) X(OrtMemoryDevice) X(OrtSyncStream) \
  X(OrtValue) X(OrtKernelContext) X(OrtGraph) X(OrtNode) X(OrtValueInfo) X(OrtOpAttr) X(OrtTypeInfo) \
  X(OrtTensorTypeAndShapeInfo) X(OrtSequenceTypeInfo) X(OrtOptionalTypeInfo) X(OrtEpGraphSupportInfo) \
  X(OrtNodeComputeContext) X(OrtCustomOpDomain) X(OrtExternalInitializerInfo)

// Each enumeration, with the values that we name.
#define ROCM_EP_ORT_ENUMS(X, V) \
  X(OrtErrorCode, V(ORT_FAIL, 1) V(ORT_INVALID_ARGUMENT, 2) V(ORT_INVALID_GRAPH, 10)) \
  X(OrtLoggingLevel, V(ORT_LOGGING_LEVEL_INFO, 1) V(ORT_LOGGING_LEVEL_WARNING, 2)) \
  X(OrtHardwareDeviceType, V(OrtHardwareDeviceType_GPU, 1)) \
  X(OrtMemoryInfoDeviceType, V(OrtMemoryInfoDeviceType_CPU, 0) V(OrtMemoryInfoDeviceType_GPU, 1)) \
  X(OrtDeviceMemoryType, V(OrtDeviceMemoryType_DEFAULT, 0)) \
  X(OrtCustomOpInputOutputCharacteristic, V(INPUT_OUTPUT_REQUIRED, 0)) \
  X(OrtAllocatorType, V(OrtDeviceAllocator, 0)) \
  X(OrtMemType, V(OrtMemTypeDefault, 0)) \
  X(ONNXType, V(ONNX_TYPE_TENSOR, 1) V(ONNX_TYPE_SEQUENCE, 2) V(ONNX_TYPE_OPTIONAL, 6)) \
  X(ONNXTensorElementDataType, V(ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8, 2) V(ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING, 8) \
    V(ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2, 24) V(ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2, 25)) \
  X(OrtOpAttrType, V(ORT_OP_ATTR_UNDEFINED, 0) V(ORT_OP_ATTR_INT, 1) V(ORT_OP_ATTR_INTS, 2) V(ORT_OP_ATTR_FLOAT, 3) \
    V(ORT_OP_ATTR_FLOATS, 4) V(ORT_OP_ATTR_STRING, 5) V(ORT_OP_ATTR_STRINGS, 6) V(ORT_OP_ATTR_GRAPH, 7) \
    V(ORT_OP_ATTR_TENSOR, 8))

// ---- What we call: the position in its table, the result, the name, and the parameters. ----

#define ROCM_EP_ORT_API(X) \
  X(0, OrtStatus*, CreateStatus, OrtErrorCode, const char*) \
  X(2, const char*, GetErrorMessage, const OrtStatus*) \
  X(12, OrtStatus*, CloneSessionOptions, const OrtSessionOptions*, OrtSessionOptions**) \
  X(26, OrtStatus*, CreateCustomOpDomain, const char*, OrtCustomOpDomain**) \
  X(27, OrtStatus*, CustomOpDomain_Add, OrtCustomOpDomain*, const OrtCustomOp*) \
  X(28, OrtStatus*, AddCustomOpDomain, OrtSessionOptions*, OrtCustomOpDomain*) \
  X(39, OrtStatus*, CreateRunOptions, OrtRunOptions**) \
  X(46, OrtStatus*, RunOptionsSetTerminate, OrtRunOptions*) \
  X(49, OrtStatus*, CreateTensorWithDataAsOrtValue, const OrtMemoryInfo*, void*, size_t, const int64_t*, size_t, \
    ONNXTensorElementDataType, OrtValue**) \
  X(51, OrtStatus*, GetTensorMutableData, OrtValue*, void**) \
  X(55, OrtStatus*, CastTypeInfoToTensorInfo, const OrtTypeInfo*, const OrtTensorTypeAndShapeInfo**) \
  X(56, OrtStatus*, GetOnnxTypeFromTypeInfo, const OrtTypeInfo*, ONNXType*) \
  X(60, OrtStatus*, GetTensorElementType, const OrtTensorTypeAndShapeInfo*, ONNXTensorElementDataType*) \
  X(61, OrtStatus*, GetDimensionsCount, const OrtTensorTypeAndShapeInfo*, size_t*) \
  X(62, OrtStatus*, GetDimensions, const OrtTensorTypeAndShapeInfo*, int64_t*, size_t) \
  X(63, OrtStatus*, GetSymbolicDimensions, const OrtTensorTypeAndShapeInfo*, const char**, size_t) \
  X(69, OrtStatus*, CreateCpuMemoryInfo, OrtAllocatorType, OrtMemType, OrtMemoryInfo**) \
  X(72, OrtStatus*, MemoryInfoGetId, const OrtMemoryInfo*, int*) \
  X(90, OrtStatus*, KernelContext_GetInput, const OrtKernelContext*, size_t, const OrtValue**) \
  X(91, OrtStatus*, KernelContext_GetOutput, OrtKernelContext*, size_t, const int64_t*, size_t, OrtValue**) \
  X(93, void, ReleaseStatus, OrtStatus*) \
  X(96, void, ReleaseValue, OrtValue*) \
  X(97, void, ReleaseRunOptions, OrtRunOptions*) \
  X(98, void, ReleaseTypeInfo, OrtTypeInfo*) \
  X(100, void, ReleaseSessionOptions, OrtSessionOptions*) \
  X(104, OrtStatus*, CastTypeInfoToSequenceTypeInfo, const OrtTypeInfo*, const OrtSequenceTypeInfo**) \
  X(107, OrtStatus*, GetSequenceElementType, const OrtSequenceTypeInfo*, OrtTypeInfo**) \
  X(150, OrtStatus*, AddInitializer, OrtSessionOptions*, const char*, const OrtValue*) \
  X(193, OrtStatus*, KernelContext_GetGPUComputeStream, const OrtKernelContext*, void**) \
  X(211, OrtStatus*, CreateOpAttr, const char*, const void*, int, OrtOpAttrType, OrtOpAttr**) \
  X(212, void, ReleaseOpAttr, OrtOpAttr*) \
  X(247, OrtStatus*, Logger_LogMessage, const OrtLogger*, OrtLoggingLevel, const char*, const char*, int, const char*) \
  X(250, OrtStatus*, CastTypeInfoToOptionalTypeInfo, const OrtTypeInfo*, const OrtOptionalTypeInfo**) \
  X(251, OrtStatus*, GetOptionalContainedTypeInfo, const OrtOptionalTypeInfo*, OrtTypeInfo**) \
  X(272, OrtStatus*, ReadOpAttr, const OrtOpAttr*, OrtOpAttrType, void*, size_t, size_t*) \
  X(289, OrtStatus*, GetValueInfoName, const OrtValueInfo*, const char**) \
  X(290, OrtStatus*, GetValueInfoTypeInfo, const OrtValueInfo*, const OrtTypeInfo**) \
  X(291, const OrtModelEditorApi*, GetModelEditorApi, void) \
  X(298, void, GetKeyValuePairs, const OrtKeyValuePairs*, const char* const**, const char* const**, size_t*) \
  X(300, void, ReleaseKeyValuePairs, OrtKeyValuePairs*) \
  X(310, uint32_t, HardwareDevice_DeviceId, const OrtHardwareDevice*) \
  X(317, const OrtEpApi*, GetEpApi, void) \
  X(318, OrtStatus*, GetTensorSizeInBytes, const OrtValue*, size_t*) \
  X(320, OrtStatus*, CreateMemoryInfo_V2, const char*, OrtMemoryInfoDeviceType, uint32_t, int32_t, \
    OrtDeviceMemoryType, size_t, OrtAllocatorType, OrtMemoryInfo**) \
  X(326, OrtStatus*, ValueInfo_GetInitializerValue, const OrtValueInfo*, const OrtValue**) \
  X(327, OrtStatus*, ValueInfo_GetExternalInitializerInfo, const OrtValueInfo*, OrtExternalInitializerInfo**) \
  X(331, OrtStatus*, ValueInfo_IsConstantInitializer, const OrtValueInfo*, bool*) \
  X(332, OrtStatus*, ValueInfo_IsFromOuterScope, const OrtValueInfo*, bool*) \
  X(334, OrtStatus*, Graph_GetModelPath, const OrtGraph*, const char**) \
  X(336, OrtStatus*, Graph_GetNumOperatorSets, const OrtGraph*, size_t*) \
  X(337, OrtStatus*, Graph_GetOperatorSets, const OrtGraph*, const char**, int64_t*, size_t) \
  X(338, OrtStatus*, Graph_GetNumInputs, const OrtGraph*, size_t*) \
  X(339, OrtStatus*, Graph_GetInputs, const OrtGraph*, const OrtValueInfo**, size_t) \
  X(340, OrtStatus*, Graph_GetNumOutputs, const OrtGraph*, size_t*) \
  X(341, OrtStatus*, Graph_GetOutputs, const OrtGraph*, const OrtValueInfo**, size_t) \
  X(344, OrtStatus*, Graph_GetNumNodes, const OrtGraph*, size_t*) \
  X(345, OrtStatus*, Graph_GetNodes, const OrtGraph*, const OrtNode**, size_t) \
  X(346, OrtStatus*, Graph_GetParentNode, const OrtGraph*, const OrtNode**) \
  X(349, OrtStatus*, Node_GetName, const OrtNode*, const char**) \
  X(350, OrtStatus*, Node_GetOperatorType, const OrtNode*, const char**) \
  X(351, OrtStatus*, Node_GetDomain, const OrtNode*, const char**) \
  X(353, OrtStatus*, Node_GetNumInputs, const OrtNode*, size_t*) \
  X(354, OrtStatus*, Node_GetInputs, const OrtNode*, const OrtValueInfo**, size_t) \
  X(355, OrtStatus*, Node_GetNumOutputs, const OrtNode*, size_t*) \
  X(356, OrtStatus*, Node_GetOutputs, const OrtNode*, const OrtValueInfo**, size_t) \
  X(357, OrtStatus*, Node_GetNumImplicitInputs, const OrtNode*, size_t*) \
  X(358, OrtStatus*, Node_GetImplicitInputs, const OrtNode*, const OrtValueInfo**, size_t) \
  X(359, OrtStatus*, Node_GetNumAttributes, const OrtNode*, size_t*) \
  X(360, OrtStatus*, Node_GetAttributes, const OrtNode*, const OrtOpAttr**, size_t) \
  X(362, OrtStatus*, OpAttr_GetTensorAttributeAsOrtValue, const OrtOpAttr*, OrtValue**) \
  X(363, OrtStatus*, OpAttr_GetType, const OrtOpAttr*, OrtOpAttrType*) \
  X(364, OrtStatus*, OpAttr_GetName, const OrtOpAttr*, const char**) \
  X(365, OrtStatus*, Node_GetNumSubgraphs, const OrtNode*, size_t*) \
  X(366, OrtStatus*, Node_GetSubgraphs, const OrtNode*, const OrtGraph**, size_t, const char**) \
  X(368, OrtStatus*, Node_GetEpName, const OrtNode*, const char**) \
  X(369, void, ReleaseExternalInitializerInfo, OrtExternalInitializerInfo*) \
  X(370, const char*, ExternalInitializerInfo_GetFilePath, const OrtExternalInitializerInfo*) \
  X(371, int64_t, ExternalInitializerInfo_GetFileOffset, const OrtExternalInitializerInfo*) \
  X(372, size_t, ExternalInitializerInfo_GetByteSize, const OrtExternalInitializerInfo*) \
  X(373, const char*, GetRunConfigEntry, const OrtRunOptions*, const char*) \
  X(378, OrtStatus*, GetTensorData, const OrtValue*, const void**) \
  X(379, OrtStatus*, GetSessionOptionsConfigEntries, const OrtSessionOptions*, OrtKeyValuePairs**) \
  X(384, void*, SyncStream_GetHandle, OrtSyncStream*) \
  X(390, bool, TensorTypeAndShape_HasShape, const OrtTensorTypeAndShapeInfo*) \
  X(414, OrtStatus*, GetTensorElementTypeAndShapeDataReference, const OrtValue*, ONNXTensorElementDataType*, \
    const int64_t**, size_t*)

#define ROCM_EP_ORT_EP_API(X) \
  X(0, OrtStatus*, CreateEpDevice, OrtEpFactory*, const OrtHardwareDevice*, const OrtKeyValuePairs*, \
    const OrtKeyValuePairs*, OrtEpDevice**) \
  X(2, OrtStatus*, EpGraphSupportInfo_AddNodesToFuse, OrtEpGraphSupportInfo*, const OrtNode* const*, size_t, \
    const OrtNodeFusionOptions*) \
  X(5, OrtStatus*, EpDevice_AddAllocatorInfo, OrtEpDevice*, const OrtMemoryInfo*) \
  X(7, const OrtMemoryDevice*, Value_GetMemoryDevice, const OrtValue*) \
  X(9, OrtMemoryInfoDeviceType, MemoryDevice_GetDeviceType, const OrtMemoryDevice*) \
  X(11, uint32_t, MemoryDevice_GetVendorId, const OrtMemoryDevice*) \
  X(12, uint32_t, MemoryDevice_GetDeviceId, const OrtMemoryDevice*) \
  X(16, OrtStatus*, CreateHardwareDevice, OrtHardwareDeviceType, uint32_t, uint32_t, const char*, \
    const OrtKeyValuePairs*, OrtHardwareDevice**)

#define ROCM_EP_ORT_EDITOR_API(X) \
  X(6, OrtStatus*, CreateNode, const char*, const char*, const char*, const char* const*, size_t, const char* const*, \
    size_t, OrtOpAttr**, size_t, OrtNode**)

// ---- What we implement. Each struct starts with its version. X is a function, and U one that we leave null. ----

#define ROCM_EP_OrtAllocator(X, U) \
  X(void*, Alloc, OrtAllocator*, size_t) \
  X(void, Free, OrtAllocator*, void*) \
  X(const OrtMemoryInfo*, Info, const OrtAllocator*) \
  X(void*, Reserve, OrtAllocator*, size_t) \
  U(GetStats) U(AllocOnStream) \
  X(OrtStatus*, Shrink, OrtAllocator*)

#define ROCM_EP_OrtDataTransferImpl(X, U) \
  X(void, Release, OrtDataTransferImpl*) \
  X(bool, CanCopy, const OrtDataTransferImpl*, const OrtMemoryDevice*, const OrtMemoryDevice*) \
  X(OrtStatus*, CopyTensors, OrtDataTransferImpl*, const OrtValue**, OrtValue**, OrtSyncStream**, size_t)

#define ROCM_EP_OrtSyncNotificationImpl(X, U) \
  X(void, Release, OrtSyncNotificationImpl*) \
  X(OrtStatus*, Activate, OrtSyncNotificationImpl*) \
  X(OrtStatus*, WaitOnDevice, OrtSyncNotificationImpl*, OrtSyncStream*) \
  X(OrtStatus*, WaitOnHost, OrtSyncNotificationImpl*)

#define ROCM_EP_OrtSyncStreamImpl(X, U) \
  X(void, Release, OrtSyncStreamImpl*) \
  X(void*, GetHandle, OrtSyncStreamImpl*) \
  X(OrtStatus*, CreateNotification, OrtSyncStreamImpl*, OrtSyncNotificationImpl**) \
  X(OrtStatus*, Flush, OrtSyncStreamImpl*) \
  X(OrtStatus*, OnSessionRunEnd, OrtSyncStreamImpl*)

#define ROCM_EP_OrtNodeComputeInfo(X, U) \
  X(OrtStatus*, CreateState, OrtNodeComputeInfo*, OrtNodeComputeContext*, void**) \
  X(OrtStatus*, Compute, OrtNodeComputeInfo*, void*, OrtKernelContext*) \
  X(void, ReleaseState, OrtNodeComputeInfo*, void*)

#define ROCM_EP_OrtEp(X, U) \
  X(const char*, GetName, const OrtEp*) \
  X(OrtStatus*, GetCapability, OrtEp*, const OrtGraph*, OrtEpGraphSupportInfo*) \
  X(OrtStatus*, Compile, OrtEp*, const OrtGraph**, const OrtNode**, size_t, OrtNodeComputeInfo**, OrtNode**) \
  X(void, ReleaseNodeComputeInfos, OrtEp*, OrtNodeComputeInfo**, size_t) \
  U(GetPreferredDataLayout) U(ShouldConvertDataLayoutForOp) \
  X(OrtStatus*, SetDynamicOptions, OrtEp*, const char* const*, const char* const*, size_t) \
  X(OrtStatus*, OnRunStart, OrtEp*, const OrtRunOptions*) \
  X(OrtStatus*, OnRunEnd, OrtEp*, const OrtRunOptions*, bool) \
  X(OrtStatus*, CreateAllocator, OrtEp*, const OrtMemoryInfo*, OrtAllocator**) \
  X(OrtStatus*, CreateSyncStreamForDevice, OrtEp*, const OrtMemoryDevice*, OrtSyncStreamImpl**) \
  U(GetCompiledModelCompatibilityInfo) U(GetKernelRegistry) U(IsConcurrentRunSupported) \
  X(OrtStatus*, Sync, OrtEp*) \
  U(CreateProfiler)

#define ROCM_EP_OrtEpFactory(X, U) \
  X(const char*, GetName, const OrtEpFactory*) \
  X(const char*, GetVendor, const OrtEpFactory*) \
  X(OrtStatus*, GetSupportedDevices, OrtEpFactory*, const OrtHardwareDevice* const*, size_t, OrtEpDevice**, size_t, \
    size_t*) \
  X(OrtStatus*, CreateEp, OrtEpFactory*, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*, size_t, \
    const OrtSessionOptions*, const OrtLogger*, OrtEp**) \
  X(void, ReleaseEp, OrtEpFactory*, OrtEp*) \
  X(uint32_t, GetVendorId, const OrtEpFactory*) \
  X(const char*, GetVersion, const OrtEpFactory*) \
  U(ValidateCompiledModelCompatibilityInfo) \
  X(OrtStatus*, CreateAllocator, OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*, OrtAllocator**) \
  X(void, ReleaseAllocator, OrtEpFactory*, OrtAllocator*) \
  X(OrtStatus*, CreateDataTransfer, OrtEpFactory*, OrtDataTransferImpl**) \
  X(bool, IsStreamAware, const OrtEpFactory*) \
  X(OrtStatus*, CreateSyncStreamForDevice, OrtEpFactory*, const OrtMemoryDevice*, const OrtKeyValuePairs*, \
    OrtSyncStreamImpl**) \
  U(GetHardwareDeviceIncompatibilityDetails) U(CreateExternalResourceImporterForDevice) U(GetNumCustomOpDomains) \
  U(GetCustomOpDomains) U(InitGraphicsInterop) U(DeinitGraphicsInterop)

#define ROCM_EP_OrtCustomOp(X, U) \
  U(CreateKernel) \
  X(const char*, GetName, const OrtCustomOp*) \
  X(const char*, GetExecutionProviderType, const OrtCustomOp*) \
  X(ONNXTensorElementDataType, GetInputType, const OrtCustomOp*, size_t) \
  X(size_t, GetInputTypeCount, const OrtCustomOp*) \
  X(ONNXTensorElementDataType, GetOutputType, const OrtCustomOp*, size_t) \
  X(size_t, GetOutputTypeCount, const OrtCustomOp*) \
  U(KernelCompute) U(KernelDestroy) \
  X(OrtCustomOpInputOutputCharacteristic, GetInputCharacteristic, const OrtCustomOp*, size_t) \
  X(OrtCustomOpInputOutputCharacteristic, GetOutputCharacteristic, const OrtCustomOp*, size_t)

#define ROCM_EP_ORT_STRUCTS(X) \
  X(OrtAllocator) X(OrtDataTransferImpl) X(OrtSyncNotificationImpl) X(OrtSyncStreamImpl) X(OrtNodeComputeInfo) \
  X(OrtEp) X(OrtEpFactory) X(OrtCustomOp)
// clang-format on

namespace rocm_ep {

inline constexpr uint32_t kOrtApiVersion = 25;  // the first with OrtEp::Sync

#define ROCM_EP_DECLARE(name) struct name;
ROCM_EP_ORT_HANDLES(ROCM_EP_DECLARE)
ROCM_EP_ORT_STRUCTS(ROCM_EP_DECLARE)
#undef ROCM_EP_DECLARE

#define ROCM_EP_VALUE(name, value) name = value,
#define ROCM_EP_DECLARE(name, ...) enum name : unsigned { __VA_ARGS__ };
ROCM_EP_ORT_ENUMS(ROCM_EP_DECLARE, ROCM_EP_VALUE)
#undef ROCM_EP_DECLARE
#undef ROCM_EP_VALUE

// The zeros at the end keep a later ONNX Runtime that forgets to check the version from calling whatever follows.
#define ROCM_EP_FUNCTION(result, name, ...) result (*name)(__VA_ARGS__) = nullptr;
#define ROCM_EP_UNUSED(name) void* name = nullptr;
#define ROCM_EP_DECLARE(name)                                              \
  struct name {                                                            \
    uint32_t version = kOrtApiVersion;                                     \
    ROCM_EP_##name(ROCM_EP_FUNCTION, ROCM_EP_UNUSED) void* later[32] = {}; \
  };
ROCM_EP_ORT_STRUCTS(ROCM_EP_DECLARE)
#undef ROCM_EP_DECLARE
#undef ROCM_EP_UNUSED
#undef ROCM_EP_FUNCTION

struct OrtApiBase {
  const OrtApi* (*GetApi)(uint32_t version);
  const char* (*GetVersionString)();
};

struct OrtNodeFusionOptions {
  uint32_t version = kOrtApiVersion;
  bool drop_constant_initializers = false;
};

}  // namespace rocm_ep
