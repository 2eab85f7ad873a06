// The mathematical functions and intrinsics of CUDA that kernels use, for the host. Most are the C
// library's, which is more accurate.

#define APCC_UNARY(name)           \
  extern "C" float name##f(float); \
  extern "C" double name(double);  \
  inline float name(float x) { return name##f(x); }
#define APCC_BINARY(name)                 \
  extern "C" float name##f(float, float); \
  extern "C" double name(double, double); \
  inline float name(float x, float y) { return name##f(x, y); }
APCC_UNARY(exp);
APCC_UNARY(exp2);
APCC_UNARY(expm1);
APCC_UNARY(log);
APCC_UNARY(log1p);
APCC_UNARY(sin);
APCC_UNARY(cos);
APCC_UNARY(tan);
APCC_UNARY(asin);
APCC_UNARY(acos);
APCC_UNARY(atan);
APCC_UNARY(sinh);
APCC_UNARY(cosh);
APCC_UNARY(tanh);
APCC_UNARY(asinh);
APCC_UNARY(acosh);
APCC_UNARY(atanh);
APCC_UNARY(sqrt);
APCC_UNARY(erf);
APCC_UNARY(fabs);
APCC_UNARY(floor);
APCC_UNARY(rint);
APCC_BINARY(pow);
APCC_BINARY(fmod);
APCC_BINARY(copysign);

inline bool isinf(float x) { return __builtin_isinf(x); }

// A number wins over NaN, and 0 is greater than -0.
inline double fmax(double x, double y) {
  return x > y || y != y || (x == y && __builtin_signbit(y)) ? x : y;
}
inline float fmaxf(float x, float y) { return float(fmax(x, y)); }

inline float __fmul_rn(float x, float y) {
#pragma clang fp contract(off)
  return x * y;
}
inline double __dmul_rn(double x, double y) {
#pragma clang fp contract(off)
  return x * y;
}

inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
