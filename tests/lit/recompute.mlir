// RUN: apcc-opt %s -apcc-recompute='job="recompute: RECOMPUTE_FULL lean_recompute: true"' | FileCheck %s

!t = tensor<8x8xf32>

// Each block's first product and its tanh are made again where the backward section needs them,
// from the block's input. Its last product is not.
// CHECK: %[[INPUT:.*]] = apcc.einsum {{.*}}, %2 :
// CHECK: apcc.section backward
// CHECK-NEXT: %[[UP1:.*]] = apcc.einsum "mk,kn->mn" %[[INPUT]], %3 {apcc.recomputed}
// CHECK-NEXT: %[[TANH1:.*]] = apcc.map tanh %[[UP1]] {apcc.recomputed}
// CHECK-NEXT: %[[GRADIENT:.*]] = apcc.map mul %[[TANH1]], %[[INPUT]]
// CHECK-NEXT: %[[UP0:.*]] = apcc.einsum "mk,kn->mn" %0, %1 {apcc.recomputed}
// CHECK-NEXT: %[[TANH0:.*]] = apcc.map tanh %[[UP0]] {apcc.recomputed}
// CHECK-NEXT: apcc.map mul %[[TANH0]], %[[GRADIENT]]
apcc.program {
  %x = apcc.input "x" : !t
  %a = apcc.state parameter "a" : !t
  %b = apcc.state parameter "b" : !t
  %c = apcc.state parameter "c" : !t
  %d = apcc.state parameter "d" : !t
  %0 = apcc.einsum "mk,kn->mn" %x, %a : (!t, !t) -> !t loc("up"("mlp1"))
  %1 = apcc.map tanh %0 : (!t) -> !t loc("tanh"("mlp1"))
  %2 = apcc.einsum "mk,kn->mn" %1, %b : (!t, !t) -> !t loc("down"("mlp1"))
  %3 = apcc.einsum "mk,kn->mn" %2, %c : (!t, !t) -> !t loc("up"("mlp2"))
  %4 = apcc.map tanh %3 : (!t) -> !t loc("tanh"("mlp2"))
  %5 = apcc.einsum "mk,kn->mn" %4, %d : (!t, !t) -> !t loc("down"("mlp2"))
  apcc.output "forward" %5 : !t
  apcc.section backward
  %6 = apcc.map mul %4, %2 : (!t, !t) -> !t
  %7 = apcc.map mul %1, %6 : (!t, !t) -> !t
  apcc.output "backward" %7 : !t
}
