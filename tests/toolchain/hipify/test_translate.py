import pytest

from rocm_ep._toolchain.hipify.translate import hipify


def translated(text):
    translation = hipify(text)
    assert translation.problems == ()
    assert hipify(translation.text).text == translation.text
    return translation.text


@pytest.mark.parametrize(
    ("cuda", "hip"),
    [
        ("CUresult r = cuMemAlloc_v2(&p, n);", "hipError_t r = hipMalloc(&p, n);"),
        ("cuMemAlloc(&p, n) == CUDA_ERROR_OUT_OF_MEMORY", "hipMalloc(&p, n) == hipErrorOutOfMemory"),
        ("cudaMemcpy(a, b, n, cudaMemcpyDefault)", "hipMemcpy(a, b, n, hipMemcpyDefault)"),
        ("#  include <cuda_fp16.h> // cuda.h", "#  include <hip/hip_fp16.h> // cuda.h"),
        ("__shfl_xor_sync(0xffffffffu, v, m)", "__shfl_xor(v, m)"),
        ("__shfl_sync(pick(a, b[1], ','), __shfl_up_sync(~0u, v, 1), 0, 16)", "__shfl(__shfl_up(v, 1), 0, 16)"),
        ("__ballot_sync(__activemask(), x > 0)", "__ballot(x > 0)"),
        ("__any_sync /* , */ (m /* ) */, x)", "__any(x)"),
        ("auto m = __activemask();", "auto m = __ballot(1);"),
        ("k<T, 4><<<g, b, 0, cudaStreamPerThread>>>(x);", "k<T, 4><<<g, b, 0, hipStreamPerThread>>>(x);"),
        ("k << <n >> 1, f<a<b> >() >> > (x);", "k <<<n >> 1, f<a<b> >() >>> (x);"),
        ("__stcs(p + 1, f(a, __ldcs(q)));", "(void)(*(p + 1) = ( f(a, __ldg(q))));"),
        ("nv_bfloat16 a; half2 b;", "__hip_bfloat16 a; half2 b;"),
        ("cublasSgemm_v2(h, CUBLAS_OP_T)", "hipblasSgemm(h, HIPBLAS_OP_T)"),
        ("cudnnFilterDescriptor_t w; f(CUDNN_DATA_HALF)", "miopenTensorDescriptor_t w; f(miopenHalf)"),
        ("__fsqrt_rn(x)", "__builtin_sqrtf(x)"),
        ("int n = 1'000; cuInit(0); int m = 2'000;", "int n = 1'000; hipInit(0); int m = 2'000;"),
        ("char c = '\"'; cuInit(0); char d = '\"';", "char c = '\"'; hipInit(0); char d = '\"';"),
        ('f("\\\\", cuInit, "//"); cuInit', 'f("\\\\", hipInit, "//"); hipInit'),
    ],
)
def test_renames_vendor_api(cuda, hip):
    assert translated(cuda) == hip


@pytest.mark.parametrize(
    "text",
    [
        "// cuInit cuTensorMapEncodeTiled",
        "// continued \\\n cuInit",
        "/* cuInit\n cudaFree */",
        'puts("cuInit \\" cudaFree");',
        'auto s = R"x(cuInit )" \n cudaFree)x";',
        "class CudaProvider : CUDAExecutor { int cuda_stream, my_cuInit, cudaCheck, cudaSetup, current; };",
        "CUDA_CHECK(x); CU_TRY(y); CUDNN_CHECK(z); CUBLAS_CALL(w);",
        "friend S& operator<< <T>(S&, V<V<T>> >(x));",
        '#include "cuda.h"\n#include "cuda/cuInit.h"\n#include <cstdint>',
        'asm volatile("s_waitcnt lgkmcnt(0)" ::: "memory"); puts("mov.b32");',
        'float sine(float) __asm("llvm.amdgcn.sin.f32");',
        'asm("v_mul_f32 %0, 1.0, %1" : "=v"(a) : "v"(b)); asm volatile("" ::: "memory"); __asm__("pause");',
    ],
)
def test_leaves_the_rest_alone(text):
    assert translated(text) == text


def test_a_wave_barrier_is_one_expression_with_fences():
    text = translated("if (x) __syncwarp(mask); else y();")
    assert text.startswith("if (x) (__builtin_amdgcn_fence(__ATOMIC_RELEASE")
    assert text.endswith('__ATOMIC_ACQUIRE, "wavefront")); else y();')
    assert "mask" not in text


@pytest.mark.parametrize("end", ["\n", "\r\n", "\\\n", "\\\r\n"])
def test_a_dropped_mask_keeps_its_line_ends(end):
    assert translated(f"__shfl_sync({end}mask{end}, v,{end}0)") == f"__shfl({end}{end}v,{end}0)"


@pytest.mark.parametrize(
    ("code", "named"),
    [
        ("cuTensorMapEncodeTiled(a);", "cuTensorMapEncodeTiled"),
        ("cuCtxCreate_v3(a);", "cuCtxCreate_v3"),
        ("CUtensorMap map;", "CUtensorMap"),
        ("int a = CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH;", "CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH"),
        ("__match_any_sync(m, v);", "__match_any_sync"),
        ("__fadd_rz(a, b);", "__fadd_rz"),
        ("cudnnConvolutionForward(h);", "workspace last"),
        ("f(CUDNN_CONVOLUTION);", "CUDNN_CONVOLUTION"),
        ("#include <mma.h>", "<mma.h>"),
        ("auto f = __shfl_sync;", "__shfl_sync"),
        ("__shfl_sync(ARGUMENTS); f(a, b);", "__shfl_sync"),
        ('asm("mov.u32 %0, %%laneid;" : "=r"(x));', "PTX"),
        ('asm volatile(\n"{\\n\\t"\n"@p ld" ".global.f32 %0, [%1];}");', "PTX"),
        ('__asm__ __volatile__(R"(\n cp.async.wait_all;)");', "PTX"),
        ('asm("trap;");', "PTX"),
    ],
)
def test_what_hip_lacks_is_reported_with_its_line(code, named):
    (problem,) = hipify("/* one\r\n two */\n" + code).problems
    assert problem.describe("a.cu").startswith("a.cu:3: error: ")
    assert named in problem.message
