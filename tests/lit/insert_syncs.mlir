// RUN: apcc-opt %s -apcc-insert-syncs | FileCheck %s

#m = #apcc.mesh<"m", "a=2">
!whole = tensor<64xf32, #apcc.sharding<#m, "[64]">>
!partial = tensor<64xf32, #apcc.sharding<#m, "[64] sum{a}">>

// One wait covers both all-reduces' inputs, and one both of their results.
// CHECK: apcc.scan %0 dim 0 :
// CHECK-NEXT: apcc.scan %1 dim 0 {apcc.signal = 0
// CHECK-NEXT: apcc.wait 0 {apcc.stream = 1
// CHECK-NEXT: apcc.collective all_reduce(%2) {apcc.stream = 1
// CHECK-NEXT: apcc.collective all_reduce(%1) {apcc.signal = 1
// CHECK-NEXT: apcc.scan %1
// CHECK-NEXT: apcc.wait 1{{$}}
// CHECK-NEXT: apcc.scan %4
// CHECK-NEXT: apcc.scan %3
apcc.program {
  %0 = apcc.input "x" : !partial
  %1 = apcc.scan %0 dim 0 : (!partial) -> !partial
  %2 = apcc.scan %1 dim 0 : (!partial) -> !partial
  %3 = apcc.collective all_reduce(%2) {apcc.stream = 1} : (!partial) -> !whole
  %4 = apcc.collective all_reduce(%1) {apcc.stream = 1} : (!partial) -> !whole
  %5 = apcc.scan %1 dim 0 : (!partial) -> !partial
  %6 = apcc.scan %4 dim 0 : (!whole) -> !whole
  %7 = apcc.scan %3 dim 0 : (!whole) -> !whole
}
