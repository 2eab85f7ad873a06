// RUN: apcc-opt %s -apcc-schedule | FileCheck %s
// RUN: apcc-opt %s -apcc-schedule='overlap=false' | FileCheck %s --check-prefix=SERIAL

#m = #apcc.mesh<"m", "a=2">
!whole = tensor<64xf32, #apcc.sharding<#m, "[64]">>
!partial = tensor<64xf32, #apcc.sharding<#m, "[64] sum{a}">>

// A collective starts one matmul early, and not before its operand exists.
// CHECK: apcc.einsum "a,a->a"
// CHECK-NEXT: apcc.collective all_reduce(%1) {apcc.stream = 1
// CHECK-NEXT: apcc.einsum "b,b->b"
// CHECK-NEXT: apcc.input "late"
// CHECK-NEXT: apcc.collective all_reduce({{.*}}) {apcc.background, apcc.stream = 2

// SERIAL-NOT: apcc.stream
// SERIAL: apcc.einsum "b,b->b"
// SERIAL-NEXT: apcc.collective all_reduce(%1) :
apcc.program {
  %x = apcc.input "x" : !whole
  %p = apcc.input "p" : !partial
  %0 = apcc.einsum "a,a->a" %x, %x : (!whole, !whole) -> !whole
  %1 = apcc.einsum "b,b->b" %0, %0 : (!whole, !whole) -> !whole
  %2 = apcc.collective all_reduce(%p) : (!partial) -> !whole
  %late = apcc.input "late" : !partial
  %3 = apcc.collective all_reduce(%late) {apcc.background} : (!partial) -> !whole
}
