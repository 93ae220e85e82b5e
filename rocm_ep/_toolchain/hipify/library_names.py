"""cuBLAS and cuDNN, under their hipBLAS and MIOpen names."""

from .families import constants, family


def _routines(precisions: str, stems: str) -> str:
    return " ".join(precision + stem for precision in precisions for stem in stems.split())


# cublas_v2.h hides the suffix _v2 of each of these behind a macro.
_VERSIONED_BLAS = family(
    "cublas",
    "hipblas",
    f"""
    Create Destroy SetStream GetStream SetPointerMode GetPointerMode Isamax Idamax Isamin Idamin
    {_routines("SD", "asum axpy copy dot nrm2 rot scal swap gemv gbmv ger symv syr trmv trsv")}
    {_routines("SD", "gemm symm syrk syr2k trmm trsm")}
    """,
)
_BLAS = f"""
    Handle_t Status_t Operation_t PointerMode_t FillMode_t DiagType_t SideMode_t GemmAlgo_t ComputeType_t Math_t
    AtomicsMode_t SetAtomicsMode GetAtomicsMode SetMathMode GetMathMode
    SetVector GetVector SetMatrix GetMatrix SetVectorAsync GetVectorAsync SetMatrixAsync GetMatrixAsync
    GemmEx GemmBatchedEx GemmStridedBatchedEx AxpyEx DotEx Nrm2Ex ScalEx
    {_routines("SDH", "gemmBatched gemmStridedBatched")} Hgemm
    {_routines("SD", "geam dgmm trsmBatched getrfBatched getriBatched getrsBatched")}
    LtHandle_t LtCreate LtDestroy LtMatmul LtMatmulDesc_t LtMatmulDescCreate LtMatmulDescDestroy LtEpilogue_t
    LtMatmulDescSetAttribute LtMatrixLayout_t LtMatrixLayoutCreate LtMatrixLayoutDestroy LtMatrixLayoutSetAttribute
    LtMatmulPreference_t LtMatmulPreferenceCreate LtMatmulPreferenceDestroy LtMatmulPreferenceSetAttribute
    LtMatmulHeuristicResult_t LtMatmulAlgoGetHeuristic LtMatmulAlgo_t
"""
_BLAS_CONSTANTS = """
    _STATUS_SUCCESS _STATUS_NOT_INITIALIZED _STATUS_ALLOC_FAILED _STATUS_INVALID_VALUE _STATUS_ARCH_MISMATCH
    _STATUS_MAPPING_ERROR _STATUS_EXECUTION_FAILED _STATUS_INTERNAL_ERROR _STATUS_NOT_SUPPORTED
    _OP_N _OP_T _OP_C _FILL_MODE_LOWER _FILL_MODE_UPPER _DIAG_NON_UNIT _DIAG_UNIT _SIDE_LEFT _SIDE_RIGHT
    _POINTER_MODE_HOST _POINTER_MODE_DEVICE _ATOMICS_ALLOWED _ATOMICS_NOT_ALLOWED
    _GEMM_DEFAULT _GEMM_DFALT:_GEMM_DEFAULT _GEMM_DEFAULT_TENSOR_OP:_GEMM_DEFAULT
    _DEFAULT_MATH _PEDANTIC_MATH _TENSOR_OP_MATH _TF32_TENSOR_OP_MATH
    _COMPUTE_16F _COMPUTE_32F _COMPUTE_64F _COMPUTE_32I _COMPUTE_32F_FAST_16F _COMPUTE_32F_FAST_16BF
    _COMPUTE_32F_FAST_TF32 LT_EPILOGUE_DEFAULT LT_EPILOGUE_BIAS LT_EPILOGUE_RELU LT_EPILOGUE_RELU_BIAS
    LT_EPILOGUE_GELU LT_EPILOGUE_GELU_BIAS LT_MATMUL_DESC_TRANSA LT_MATMUL_DESC_TRANSB LT_MATMUL_DESC_EPILOGUE
    LT_MATMUL_DESC_BIAS_POINTER LT_MATMUL_PREF_MAX_WORKSPACE_BYTES LT_MATRIX_LAYOUT_BATCH_COUNT
    LT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET LT_MATMUL_DESC_BIAS_DATA_TYPE LT_MATMUL_DESC_EPILOGUE_AUX_POINTER
    LT_MATMUL_DESC_EPILOGUE_AUX_LD LT_EPILOGUE_GELU_AUX LT_EPILOGUE_GELU_AUX_BIAS LT_EPILOGUE_DGELU LT_EPILOGUE_BGRADB
"""

_DESCRIBED = ("Tensor", "Convolution", "Pooling", "Activation", "LRN", "Dropout", "RNN", "ReduceTensor")
_DNN = f"""
    Handle_t Status_t DataType_t Create Destroy SetStream GetStream GetErrorString
    {" ".join(f"{kind}Descriptor_t Create{kind}Descriptor Destroy{kind}Descriptor" for kind in _DESCRIBED)}
    FilterDescriptor_t:TensorDescriptor_t CreateFilterDescriptor:CreateTensorDescriptor
    DestroyFilterDescriptor:DestroyTensorDescriptor TensorFormat_t:TensorLayout_t
    SetTensor4dDescriptorEx:Set4dTensorDescriptorEx GetTensor4dDescriptor:Get4dTensorDescriptor
    SetTensorNdDescriptor:SetTensorDescriptor SetConvolutionGroupCount ConvolutionMode_t
    GetConvolution2dForwardOutputDim:GetConvolutionForwardOutputDim
    ConvolutionFwdAlgo_t:ConvFwdAlgorithm_t ConvolutionFwdAlgoPerf_t:ConvAlgoPerf_t
    ActivationMode_t ActivationForward PoolingMode_t GetPooling2dForwardOutputDim:GetPoolingForwardOutputDim
    SoftmaxAlgorithm_t SoftmaxMode_t BatchNormMode_t DeriveBNTensorDescriptor BatchNormalizationForwardInference
    DropoutGetStatesSize DropoutGetReserveSpaceSize NanPropagation_t SetTensor ScaleTensor TransformTensor
    RNNMode_t RNNInputMode_t RNNAlgo_t RNNBiasMode_t DirectionMode_t:RNNDirectionMode_t
"""
_DNN_CONSTANTS = """
    STATUS_SUCCESS STATUS_NOT_INITIALIZED STATUS_ALLOC_FAILED STATUS_BAD_PARAM:StatusBadParm STATUS_INTERNAL_ERROR
    STATUS_INVALID_VALUE STATUS_NOT_SUPPORTED:StatusUnsupportedOp
    DATA_FLOAT:Float DATA_DOUBLE:Double DATA_HALF:Half DATA_BFLOAT16:BFloat16 DATA_INT8:Int8 DATA_INT32:Int32
    TENSOR_NCHW:TensorNCHW TENSOR_NHWC:TensorNHWC CROSS_CORRELATION:Convolution
    CONVOLUTION_FWD_ALGO_GEMM:ConvolutionFwdAlgoGEMM CONVOLUTION_FWD_ALGO_DIRECT CONVOLUTION_FWD_ALGO_WINOGRAD
    CONVOLUTION_FWD_ALGO_FFT:ConvolutionFwdAlgoFFT CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM:ConvolutionFwdAlgoImplicitGEMM
    ACTIVATION_RELU:ActivationRELU ACTIVATION_TANH:ActivationTANH ACTIVATION_SIGMOID:ActivationLOGISTIC
    ACTIVATION_CLIPPED_RELU:ActivationCLIPPEDRELU ACTIVATION_ELU:ActivationELU ACTIVATION_IDENTITY:ActivationPASTHRU
    POOLING_MAX POOLING_AVERAGE_COUNT_INCLUDE_PADDING:PoolingAverageInclusive
    POOLING_AVERAGE_COUNT_EXCLUDE_PADDING:PoolingAverage
    BATCHNORM_SPATIAL:BNSpatial BATCHNORM_PER_ACTIVATION:BNPerActivation
    RNN_RELU:RNNRELU RNN_TANH:RNNTANH LSTM:LSTM GRU:GRU LINEAR_INPUT:RNNlinear SKIP_INPUT:RNNskip
    UNIDIRECTIONAL:RNNunidirection BIDIRECTIONAL:RNNbidirection RNN_ALGO_STANDARD:RNNdefault
    RNN_NO_BIAS:RNNNoBias RNN_DOUBLE_BIAS:RNNwithBias
"""
_CAPITALISED_DNN_CONSTANTS = """
    SOFTMAX_FAST SOFTMAX_ACCURATE SOFTMAX_LOG SOFTMAX_MODE_INSTANCE SOFTMAX_MODE_CHANNEL PROPAGATE_NAN NOT_PROPAGATE_NAN
"""

RENAMES = {
    **_VERSIONED_BLAS,
    **{f"{name}_v2": equal for name, equal in _VERSIONED_BLAS.items()},
    **family("cublas", "hipblas", _BLAS),
    **family("CUBLAS", "HIPBLAS", _BLAS_CONSTANTS),
    "cublasDataType_t": "hipDataType",
    **family("cudnn", "miopen", _DNN),
    **constants("CUDNN_", "miopen", _DNN_CONSTANTS),
    **family("CUDNN_", "MIOPEN_", _CAPITALISED_DNN_CONSTANTS),
}

# MIOpen is no copy of cuDNN. These calls are renamed too, and then need the user's hand.
DIFFERENT_CALLS = {
    "cudnnSetTensor4dDescriptor": ("miopenSet4dTensorDescriptor", "takes no format, and means NCHW"),
    "cudnnSetFilter4dDescriptor": ("miopenSet4dTensorDescriptor", "takes no format, and means NCHW"),
    "cudnnSetConvolution2dDescriptor": ("miopenInitConvolutionDescriptor", "takes the mode second, and no type"),
    "cudnnSetConvolutionNdDescriptor": ("miopenInitConvolutionNdDescriptor", "takes no type"),
    "cudnnGetConvolutionForwardWorkspaceSize": (
        "miopenConvolutionForwardGetWorkSpaceSize",
        "takes the filter before the input, and no algorithm",
    ),
    "cudnnFindConvolutionForwardAlgorithmEx": (
        "miopenFindConvolutionForwardAlgorithm",
        "takes one more argument, exhaustiveSearch",
    ),
    "cudnnConvolutionForward": (
        "miopenConvolutionForward",
        "takes the workspace last, and must follow miopenFindConvolutionForwardAlgorithm",
    ),
    "cudnnSetActivationDescriptor": ("miopenSetActivationDescriptor", "takes the mode, then alpha, beta and gamma"),
    "cudnnSetPooling2dDescriptor": ("miopenSet2dPoolingDescriptor", "takes no NaN option"),
    "cudnnPoolingForward": ("miopenPoolingForward", "also takes do_backward and a workspace"),
    "cudnnSoftmaxForward": ("miopenSoftmaxForward_V2", "takes the algorithm and the mode last"),
    "cudnnSetDropoutDescriptor": ("miopenSetDropoutDescriptor", "also takes use_mask, state_evo and rng_mode"),
}

HEADERS = {
    "cublas_v2.h": "hipblas/hipblas.h",
    "cublasLt.h": "hipblaslt/hipblaslt.h",
    "cudnn.h": "miopen/miopen.h",
}
