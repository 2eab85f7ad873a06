// RUN: apcc-opt %s -apcc-reuse-buffers | FileCheck %s

#m = #apcc.mesh<"m", "a=2">
!whole = tensor<64xf32, #apcc.sharding<#m, "[64]">>
!partial = tensor<64xf32, #apcc.sharding<#m, "[64] sum{a}">>

// An input is never overwritten, nor a value that is read later. A state is updated where it is.
// CHECK: apcc.collective all_reduce(%1) :
// CHECK: apcc.collective all_reduce(%3) :
// CHECK-NEXT: apcc.collective all_reduce(%3) :
// CHECK: apcc.collective all_reduce(%6) {apcc.in_place = array<i64: 0>}
// CHECK-NEXT: apcc.fusion(%7, %0) {apcc.in_place = array<i64: 1>}
apcc.program {
  %w = apcc.state parameter "w" : !whole
  %x = apcc.input "x" : !partial
  %0 = apcc.collective all_reduce(%x) : (!partial) -> !whole
  %twice = apcc.scan %x dim 0 : (!partial) -> !partial
  %1 = apcc.collective all_reduce(%twice) : (!partial) -> !whole
  %2 = apcc.collective all_reduce(%twice) : (!partial) -> !whole
  %once = apcc.scan %x dim 0 : (!partial) -> !partial
  %3 = apcc.collective all_reduce(%once) : (!partial) -> !whole
  %4 = apcc.fusion(%3, %w) : (!whole, !whole) -> !whole {
  ^bb0(%gradient: !whole, %old: !whole):
    %new = apcc.map sub %old, %gradient : (!whole, !whole) -> !whole
    apcc.yield %new : !whole
  }
  apcc.assign %w = %4 : !whole
}
