// RUN: apcc-opt %s -apcc-bucket='bytes=512' | FileCheck %s

#m = #apcc.mesh<"m", "a=2">
!whole = tensor<64xf32, #apcc.sharding<#m, "[64]">>
!partial = tensor<64xf32, #apcc.sharding<#m, "[64] sum{a}">>

// Two gradients fill a bucket. What the backward pass reads itself is never held back.
// CHECK: apcc.section backward
// CHECK-NEXT: %[[NEEDED:.*]] = apcc.collective all_reduce(%1) :
// CHECK-NEXT: apcc.map neg %[[NEEDED]]
// CHECK-NEXT: %[[FIRST:.*]]:2 = apcc.collective all_reduce(%0, %2) {apcc.background}
// CHECK-NEXT: %[[SECOND:.*]] = apcc.collective all_reduce(%3) {apcc.background}
// CHECK-NEXT: apcc.section update
// CHECK-NEXT: apcc.sum %[[FIRST]]#0, %[[FIRST]]#1, %[[SECOND]]
apcc.program {
  %a = apcc.input "a" : !partial
  %b = apcc.input "b" : !partial
  %c = apcc.input "c" : !partial
  %d = apcc.input "d" : !partial
  apcc.section backward
  %0 = apcc.collective all_reduce(%a) : (!partial) -> !whole
  %1 = apcc.collective all_reduce(%b) : (!partial) -> !whole
  %2 = apcc.map neg %1 : (!whole) -> !whole
  %3 = apcc.collective all_reduce(%c) : (!partial) -> !whole
  %4 = apcc.collective all_reduce(%d) : (!partial) -> !whole
  apcc.section update
  %5 = apcc.sum %0, %3, %4 : (!whole, !whole, !whole) -> !whole
}
