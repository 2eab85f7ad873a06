// RUN: apcc-opt %s -apcc-plan-memory | FileCheck %s

#m = #apcc.mesh<"m", "a=2">
!whole = tensor<64xf32, #apcc.sharding<#m, "[64]">>
!partial = tensor<64xf32, #apcc.sharding<#m, "[64] sum{a}">>

// Each buffer is 256 bytes. A chain needs two beside its input.
// CHECK-LABEL: arena_bytes = 768
// CHECK-NEXT: apcc.input "chain" {apcc.offsets = array<i64: 0>}
// CHECK-NEXT: array<i64: 256>
// CHECK-NEXT: array<i64: 512>
// CHECK-NEXT: array<i64: 256>
apcc.program {
  %0 = apcc.input "chain" : !whole
  %1 = apcc.scan %0 dim 0 : (!whole) -> !whole
  %2 = apcc.scan %1 dim 0 : (!whole) -> !whole
  %3 = apcc.scan %2 dim 0 : (!whole) -> !whole
}

// What a collective reads is free only once compute has waited for it.
// CHECK-LABEL: arena_bytes = 1024
// CHECK: %[[SENT:.*]] = apcc.scan %0 {{.*}}array<i64: 256>
// CHECK: apcc.collective all_reduce(%[[SENT]]) {{.*}}array<i64: 512>
// CHECK-NEXT: apcc.scan %0 {{.*}}array<i64: 768>
// CHECK-NEXT: apcc.wait 1
// CHECK-NEXT: apcc.scan {{.*}}array<i64: 256>
apcc.program {
  %0 = apcc.input "in_flight" : !partial
  %1 = apcc.scan %0 dim 0 {apcc.signal = 0} : (!partial) -> !partial
  apcc.wait 0 {apcc.stream = 1}
  %2 = apcc.collective all_reduce(%1) {apcc.signal = 1, apcc.stream = 1} : (!partial) -> !whole
  %3 = apcc.scan %0 dim 0 : (!partial) -> !partial
  apcc.wait 1
  %4 = apcc.scan %2 dim 0 : (!whole) -> !whole
}
