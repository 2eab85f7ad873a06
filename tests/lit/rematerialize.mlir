// RUN: apcc-opt %s -apcc-rematerialize | FileCheck %s

!t = tensor<64xf32>

// The tanh of a square reads one tensor, so it is made again. The sum reads two, and is kept.
// CHECK: %[[KEPT:.*]] = apcc.map add %0, %1
// CHECK: apcc.section backward
// CHECK-NEXT: %[[SQUARE:.*]] = apcc.map mul %0, %0
// CHECK-NEXT: %[[TANH:.*]] = apcc.map tanh %[[SQUARE]]
// CHECK-NEXT: apcc.map sub %[[TANH]], %[[KEPT]]
apcc.program {
  %x = apcc.input "x" : !t
  %y = apcc.input "y" : !t
  %0 = apcc.map mul %x, %x : (!t, !t) -> !t
  %1 = apcc.map tanh %0 : (!t) -> !t
  %2 = apcc.map add %x, %y : (!t, !t) -> !t
  %3 = apcc.map mul %1, %2 : (!t, !t) -> !t
  apcc.output "forward" %3 : !t
  apcc.section backward
  %4 = apcc.map sub %1, %2 : (!t, !t) -> !t
  apcc.output "backward" %4 : !t
}
