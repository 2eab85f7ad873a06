// A convolution and its two gradients, on dense views of f32 or f64 that match their axes.
#ifndef APCC_RUNTIME_CPU_WINDOW_CONVOLUTION_H_
#define APCC_RUNTIME_CPU_WINDOW_CONVOLUTION_H_

#include <memory>

#include "ir/plan/rank_program.h"
#include "runtime/cpu/kernel.h"
#include "runtime/cpu/staging.h"

namespace apcc::cpu {

// If it `adds`, a filter's gradient goes on top of what the output holds.
std::unique_ptr<Kernel> PrepareConvolution(const plan::Window& window, const Views& views,
                                           int threads, bool adds);

}  // namespace apcc::cpu

#endif  // APCC_RUNTIME_CPU_WINDOW_CONVOLUTION_H_
