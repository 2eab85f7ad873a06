// RUN: apcc-opt %s -mlir-print-local-scope -apcc-place-stages="job={meshes { \
// RUN:   axes { name: 'pp' size: 3 } axes { name: 'dp' size: 2 } } pipeline { axis: 'pp' }}" \
// RUN:   | FileCheck %s

#m = #apcc.mesh<"m", "dp=2">
!master = tensor<4x4xf32, #apcc.sharding<#m, "[4, 4]">>
!weight = tensor<4x4xbf16, #apcc.sharding<#m, "[4, 4]">>
!rows = tensor<8x4xbf16, #apcc.sharding<#m, "[8{dp}, 4]">>

// CHECK: apcc.program on [{{.*}}"stage0"{{.*}}"stage1"{{.*}}"stage2"
// CHECK-NEXT: apcc.input "x" {{.*}}"stage0"

// Each stage that reads the mask makes its own.
// CHECK-NEXT: %[[M1:.*]] = apcc.input "mask" {{.*}}"stage1"
// CHECK-NEXT: %[[M2:.*]] = apcc.input "mask" {{.*}}"stage2"
// CHECK-NEXT: %[[N1:.*]] = apcc.map neg %[[M1]]
// CHECK-NEXT: %[[N2:.*]] = apcc.map neg %[[M2]]

// A tied weight is cast before it is sent, and viewed after.
// CHECK-NEXT: apcc.state parameter "tied" {{.*}}"stage0"
// CHECK-NEXT: %[[CAST:.*]] = apcc.map convert
// CHECK-NEXT: %[[TIED:.*]] = apcc.reshard %[[CAST]] {{.*}} -> {{.*}}"stage2"
// CHECK-NEXT: apcc.transpose %[[TIED]]
// CHECK-NEXT: apcc.state parameter "middle" {{.*}}"stage1"

// The skip passes stage 1 by.
// CHECK-NEXT: %[[FIRST:.*]] = apcc.einsum
// CHECK-NEXT: %[[NEXT:.*]] = apcc.reshard %[[FIRST]] {{.*}} -> {{.*}}"stage1"
// CHECK-NEXT: %[[SKIP:.*]] = apcc.reshard %[[FIRST]] {{.*}} -> {{.*}}"stage2"
// CHECK-NEXT: apcc.einsum "mk,kn->mn" %[[NEXT]]
// CHECK-NEXT: apcc.map mul {{.*}}, %[[N1]]
// CHECK-NEXT: apcc.reshard
// CHECK-NEXT: apcc.einsum
// CHECK-NEXT: apcc.map mul {{.*}}, %[[N2]]
// CHECK-NEXT: apcc.map add {{.*}}, %[[SKIP]]
// CHECK-NEXT: apcc.output "y" {{.*}}"stage2"{{.*}}"[8{dp}, 4]"
apcc.program {
  %x = apcc.input "x" : !rows
  %mask = apcc.input "mask" : !rows
  %negated = apcc.map neg %mask : (!rows) -> !rows
  %master = apcc.state parameter "tied" : !master
  %tied = apcc.map convert %master : (!master) -> !weight
  %head = apcc.transpose %tied order [1, 0] : (!weight) -> !weight
  %middle = apcc.state parameter "middle" : !weight
  %0 = apcc.einsum "mk,kn->mn" %x, %tied : (!rows, !weight) -> !rows
  %1 = apcc.einsum "mk,kn->mn" %0, %middle : (!rows, !weight) -> !rows
  %2 = apcc.map mul %1, %negated : (!rows, !rows) -> !rows
  %3 = apcc.einsum "mk,kn->mn" %2, %head : (!rows, !weight) -> !rows
  %4 = apcc.map mul %3, %negated : (!rows, !rows) -> !rows
  %5 = apcc.map add %4, %0 : (!rows, !rows) -> !rows
  apcc.output "y" %5 : !rows
}
