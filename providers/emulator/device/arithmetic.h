// HIP's mathematical functions and bit intrinsics. The C functions are the host's own.
#pragma once

#define EMULATOR_UNARY(name)          \
  extern "C" float name##f(float);    \
  extern "C" double name(double);     \
  EMULATOR_INLINE float name(float x) { return name##f(x); }
#define EMULATOR_BINARY(name)                                            \
  extern "C" float name##f(float, float);                                \
  extern "C" double name(double, double);                                \
  EMULATOR_INLINE float name(float x, float y) { return name##f(x, y); } \
  template <class X, class Y>                                            \
  EMULATOR_INLINE double name(X x, Y y) { return name(double(x), double(y)); }

// clang-format off
EMULATOR_UNARY(acos) EMULATOR_UNARY(acosh) EMULATOR_UNARY(asin) EMULATOR_UNARY(asinh) EMULATOR_UNARY(atan)
EMULATOR_UNARY(atanh) EMULATOR_UNARY(cbrt) EMULATOR_UNARY(ceil) EMULATOR_UNARY(cos) EMULATOR_UNARY(cosh)
EMULATOR_UNARY(erf) EMULATOR_UNARY(erfc) EMULATOR_UNARY(exp) EMULATOR_UNARY(exp10) EMULATOR_UNARY(exp2)
EMULATOR_UNARY(expm1) EMULATOR_UNARY(fabs) EMULATOR_UNARY(floor) EMULATOR_UNARY(lgamma) EMULATOR_UNARY(log)
EMULATOR_UNARY(log10) EMULATOR_UNARY(log1p) EMULATOR_UNARY(log2) EMULATOR_UNARY(nearbyint) EMULATOR_UNARY(rint)
EMULATOR_UNARY(round) EMULATOR_UNARY(sin) EMULATOR_UNARY(sinh) EMULATOR_UNARY(sqrt) EMULATOR_UNARY(tan)
EMULATOR_UNARY(tanh) EMULATOR_UNARY(tgamma) EMULATOR_UNARY(trunc) EMULATOR_UNARY(logb)
EMULATOR_UNARY(j0) EMULATOR_UNARY(j1) EMULATOR_UNARY(y0) EMULATOR_UNARY(y1)
EMULATOR_BINARY(atan2) EMULATOR_BINARY(copysign) EMULATOR_BINARY(fdim) EMULATOR_BINARY(fmax) EMULATOR_BINARY(fmin)
EMULATOR_BINARY(fmod) EMULATOR_BINARY(hypot) EMULATOR_BINARY(nextafter) EMULATOR_BINARY(pow) EMULATOR_BINARY(remainder)
// clang-format on
#undef EMULATOR_UNARY
#undef EMULATOR_BINARY

extern "C" {
float fmaf(float, float, float);
double fma(double, double, double);
float ldexpf(float, int);
double ldexp(double, int);
float scalbnf(float, int);
double scalbn(double, int);
float frexpf(float, int*);
double frexp(double, int*);
float modff(float, float*);
double modf(double, double*);
float scalblnf(float, long);
double scalbln(double, long);
float remquof(float, float, int*);
double remquo(double, double, int*);
float jnf(int, float);
double jn(int, double);
float ynf(int, float);
double yn(int, double);
float nanf(const char*);
double nan(const char*);
int ilogbf(float);
int ilogb(double);
long lroundf(float);
long lround(double);
long long llroundf(float);
long long llround(double);
long lrintf(float);
long lrint(double);
long long llrintf(float);
long long llrint(double);
void sincosf(float, float*, float*);
void sincos(double, double*, double*);
int abs(int);
long labs(long);
long long llabs(long long);
}

EMULATOR_INLINE float fma(float a, float b, float c) { return fmaf(a, b, c); }
EMULATOR_INLINE long abs(long x) { return labs(x); }
EMULATOR_INLINE long long abs(long long x) { return llabs(x); }
EMULATOR_INLINE float abs(float x) { return fabsf(x); }
EMULATOR_INLINE double abs(double x) { return fabs(x); }
EMULATOR_INLINE float rsqrtf(float x) { return 1.0f / sqrtf(x); }
EMULATOR_INLINE double rsqrt(double x) { return 1.0 / sqrt(x); }
EMULATOR_INLINE float rcbrtf(float x) { return 1.0f / cbrtf(x); }
EMULATOR_INLINE double rcbrt(double x) { return 1.0 / cbrt(x); }
EMULATOR_INLINE double normcdf(double x) { return 0.5 * erfc(-0.70710678118654752440 * x); }
EMULATOR_INLINE float normcdff(float x) { return normcdf(x); }

// Reducing the argument first makes the zeros exact.
static inline double sinpi(double x) {
  const double turn = remainder(x, 2.0);
  return sin(3.14159265358979323846 * (fabs(turn) > 0.5 ? copysign(1.0, turn) - turn : turn));
}
static inline double cospi(double x) { return sinpi(0.5 - fabs(remainder(x, 2.0))); }
EMULATOR_INLINE float sinpif(float x) { return sinpi(x); }
EMULATOR_INLINE float cospif(float x) { return cospi(x); }
EMULATOR_INLINE void sincospi(double x, double* sine, double* cosine) { *sine = sinpi(x), *cosine = cospi(x); }
EMULATOR_INLINE void sincospif(float x, float* sine, float* cosine) { *sine = sinpi(x), *cosine = cospi(x); }

#define EMULATOR_FLOATING(T)                                           \
  EMULATOR_INLINE bool isnan(T x) { return __builtin_isnan(x); }       \
  EMULATOR_INLINE bool isinf(T x) { return __builtin_isinf(x); }       \
  EMULATOR_INLINE bool isfinite(T x) { return __builtin_isfinite(x); } \
  EMULATOR_INLINE bool isnormal(T x) { return __builtin_isnormal(x); } \
  EMULATOR_INLINE bool signbit(T x) { return __builtin_signbit(x); }   \
  EMULATOR_INLINE T min(T a, T b) { return fmin(a, b); }               \
  EMULATOR_INLINE T max(T a, T b) { return fmax(a, b); }
EMULATOR_FLOATING(float)
EMULATOR_FLOATING(double)
#undef EMULATOR_FLOATING

template <class T>
EMULATOR_INLINE T min(T a, T b) {
  return b < a ? b : a;
}
template <class T>
EMULATOR_INLINE T max(T a, T b) {
  return a < b ? b : a;
}
EMULATOR_INLINE int min(int a, int b) { return b < a ? b : a; }
EMULATOR_INLINE int max(int a, int b) { return a < b ? b : a; }

// A card approximates these. Here they are exact.
EMULATOR_INLINE float __expf(float x) { return expf(x); }
EMULATOR_INLINE float __exp10f(float x) { return exp10f(x); }
EMULATOR_INLINE float __logf(float x) { return logf(x); }
EMULATOR_INLINE float __log2f(float x) { return log2f(x); }
EMULATOR_INLINE float __log10f(float x) { return log10f(x); }
EMULATOR_INLINE float __sinf(float x) { return sinf(x); }
EMULATOR_INLINE float __cosf(float x) { return cosf(x); }
EMULATOR_INLINE float __tanf(float x) { return tanf(x); }
EMULATOR_INLINE float __powf(float x, float y) { return powf(x, y); }
EMULATOR_INLINE float __fsqrt_rn(float x) { return sqrtf(x); }
EMULATOR_INLINE float __frsqrt_rn(float x) { return rsqrtf(x); }
EMULATOR_INLINE float __frcp_rn(float x) { return 1.0f / x; }
EMULATOR_INLINE float __fdividef(float x, float y) { return x / y; }

EMULATOR_INLINE float __fadd_rn(float x, float y) { return x + y; }
EMULATOR_INLINE float __fsub_rn(float x, float y) { return x - y; }
EMULATOR_INLINE float __fmul_rn(float x, float y) { return x * y; }
EMULATOR_INLINE float __fdiv_rn(float x, float y) { return x / y; }
EMULATOR_INLINE float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
EMULATOR_INLINE float __saturatef(float x) { return x < 0.0f ? 0.0f : x > 1.0f ? 1.0f : x; }
EMULATOR_INLINE double __dadd_rn(double x, double y) { return x + y; }
EMULATOR_INLINE double __dsub_rn(double x, double y) { return x - y; }
EMULATOR_INLINE double __dmul_rn(double x, double y) { return x * y; }
EMULATOR_INLINE double __ddiv_rn(double x, double y) { return x / y; }
EMULATOR_INLINE double __fma_rn(double a, double b, double c) { return fma(a, b, c); }

EMULATOR_INLINE unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
EMULATOR_INLINE int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
EMULATOR_INLINE float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
EMULATOR_INLINE float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
EMULATOR_INLINE long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
EMULATOR_INLINE double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }

EMULATOR_INLINE unsigned __umulhi(unsigned a, unsigned b) { return static_cast<unsigned long long>(a) * b >> 32; }
EMULATOR_INLINE int __mulhi(int a, int b) { return static_cast<long long>(a) * b >> 32; }
EMULATOR_INLINE unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<unsigned __int128>(a) * b >> 64;
}
EMULATOR_INLINE long long __mul64hi(long long a, long long b) { return static_cast<__int128>(a) * b >> 64; }
EMULATOR_INLINE int __clz(int x) { return x ? __builtin_clz(x) : 32; }
EMULATOR_INLINE int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
EMULATOR_INLINE unsigned __ffs(int x) { return __builtin_ffs(x); }
EMULATOR_INLINE unsigned __ffsll(long long x) { return __builtin_ffsll(x); }
EMULATOR_INLINE unsigned __popc(unsigned x) { return __builtin_popcount(x); }
EMULATOR_INLINE unsigned __popcll(unsigned long long x) { return __builtin_popcountll(x); }

template <class T>
EMULATOR_INLINE T __ldg(const T* address) {
  return *address;
}
