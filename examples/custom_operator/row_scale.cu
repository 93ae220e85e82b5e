// Scales each row so that its largest magnitude is `limit`, and also gives that row's original largest magnitude.
#include <cuda_fp16.h>

template <class T>
__global__ void row_scale(const T* x, T* scaled, float* peaks, int width, float limit) {
  __shared__ float wave_peaks[32];
  const long long start = static_cast<long long>(blockIdx.x) * width;

  float peak = 0;
  for (int i = threadIdx.x; i < width; i += blockDim.x) peak = fmaxf(peak, fabsf(x[start + i]));
  for (int distance = warpSize / 2; distance > 0; distance /= 2) {
    peak = fmaxf(peak, __shfl_xor_sync(0xffffffff, peak, distance));
  }
  if (threadIdx.x % warpSize == 0) wave_peaks[threadIdx.x / warpSize] = peak;
  __syncthreads();
  for (int wave = 0; wave < blockDim.x / warpSize; ++wave) peak = fmaxf(peak, wave_peaks[wave]);

  if (threadIdx.x == 0) peaks[blockIdx.x] = peak;
  const float factor = peak > 0 ? limit / peak : 0;
  for (int i = threadIdx.x; i < width; i += blockDim.x) scaled[start + i] = x[start + i] * factor;
}
