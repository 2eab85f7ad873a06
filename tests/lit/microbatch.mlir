// RUN: apcc-opt %s -split-input-file -verify-diagnostics -apcc-microbatch='job="microbatches { count: 3 }"' | FileCheck %s

// The mean's denominator is counted on a whole copy of the weights, and the loss is a sum of shares.
// CHECK: apcc.program attributes {apcc.microbatches = 3
// CHECK: %[[X:.*]] = apcc.input "x" {apcc.stacked = array<i64: 0, 6>} : tensor<3x2x4xf32>
// CHECK-NEXT: %[[PLACED:.*]] = apcc.constraint %[[X]]({{.*}}, "_,2{dp},_")
// CHECK-NEXT: %[[J:.*]] = apcc.microbatch
// CHECK-NEXT: %[[ROWS:.*]] = apcc.gather %[[PLACED]][%[[J]]] axis 0 {{.*}} -> tensor<2x4xf32>
// CHECK-NEXT: %[[WHOLE:.*]] = apcc.input "weights" : tensor<6xf32>
// CHECK-NEXT: apcc.input "weights" {apcc.stacked = array<i64: 0, 6>} : tensor<3x2xf32>
// CHECK: apcc.einsum "bk,k->b" %[[ROWS]], {{.*}} -> tensor<2xf32>
// CHECK-NEXT: %[[SUM:.*]] = apcc.einsum "b,b->"
// CHECK-NEXT: %[[COUNT:.*]] = apcc.reduce sum %[[WHOLE]] dims [0] {apcc.once}
// CHECK-NEXT: %[[SHARE:.*]] = apcc.map div %[[SUM]], %[[COUNT]] {apcc.reduce_later}
// CHECK-NEXT: %[[LOSS:.*]] = apcc.total sum %[[SHARE]] of 3
// CHECK-NEXT: apcc.output "loss" %[[LOSS]]
!s = tensor<f32>
!v = tensor<6xf32>
apcc.program {
  %0 = apcc.input "x" : tensor<6x4xf32>
  %x = apcc.constraint %0 (#apcc.mesh<"m", "dp=2">, "6{dp},_") : tensor<6x4xf32>
  %weights = apcc.input "weights" : !v
  %w = apcc.state parameter "w" {apcc.trained} : tensor<4xf32>
  %y = apcc.einsum "bk,k->b" %x, %w : (tensor<6x4xf32>, tensor<4xf32>) -> !v
  %sum = apcc.einsum "b,b->" %y, %weights : (!v, !v) -> !s
  %count = apcc.reduce sum %weights dims [0] : (!v) -> !s
  %loss = apcc.map div %sum, %count : (!s, !s) -> !s
  apcc.output "loss" %loss {loss} : !s
}

// -----

// The batch stays in one piece where a reshape's own factors would cut it. An iota becomes
// arithmetic, so nothing in the loop has the whole batch's size.
// CHECK-LABEL: apcc.input "rows"
// CHECK-NOT: {{[<x](6|12|24)x}}
// CHECK: apcc.transpose {{.*}} -> tensor<4x2xi64>
// CHECK-NEXT: apcc.reshape {{.*}} -> tensor<2x4xi64>
// CHECK-NOT: {{[<x](6|12|24)x}}
// CHECK: apcc.iota : tensor<4xi64>
// CHECK-NOT: {{[<x](6|12|24)x}}
// CHECK: %[[AMONG:.*]] = apcc.scatter_add {{.*}} -> tensor<3x4x2xi64>
// CHECK-NEXT: %[[ALL:.*]] = apcc.total sum %[[AMONG]] of 3
// CHECK-NEXT: apcc.output "y" %[[ALL]] {apcc.stacked = array<i64: 1, 6>}
!flat = tensor<2x12xi64>
apcc.program {
  %x = apcc.input "rows" : tensor<6x4xi64>
  %0 = apcc.transpose %x order [1, 0] : (tensor<6x4xi64>) -> tensor<4x6xi64>
  %1 = apcc.reshape %0 : (tensor<4x6xi64>) -> !flat
  %2 = apcc.iota : tensor<12xi64>
  %3 = apcc.broadcast %2 dims [1] : (tensor<12xi64>) -> !flat
  %4 = apcc.map add %1, %3 : (!flat, !flat) -> !flat
  %y = apcc.reshape %4 : (!flat) -> tensor<4x6xi64>
  apcc.output "y" %y : tensor<4x6xi64>
}

// -----

// Of 4 rows, the last two micro-batches repeat theirs. A sum leaves the repeat out; a maximum need
// not. Both may be followed by anything.
// CHECK-LABEL: apcc.input "uneven" {apcc.stacked = array<i64: 0, 4>} : tensor<3x2xf32>
// CHECK: %[[Y:.*]] = apcc.map mul {{.*}} -> tensor<2xf32>
// CHECK: %[[OWN:.*]] = apcc.map select %{{.*}}, %[[Y]],
// CHECK-NEXT: %[[TERM:.*]] = apcc.reduce sum %[[OWN]]
// CHECK-NEXT: %[[SUM:.*]] = apcc.total sum %[[TERM]] of 3
// CHECK-NEXT: %[[LARGEST:.*]] = apcc.reduce max %[[Y]]
// CHECK-NEXT: %[[MAX:.*]] = apcc.total max %[[LARGEST]] of 3
// CHECK-NEXT: apcc.map div %[[MAX]], %[[SUM]] :
!s = tensor<f32>
!v = tensor<4xf32>
apcc.program {
  %x = apcc.input "uneven" : !v
  %w = apcc.state parameter "w" {apcc.trained} : !s
  %0 = apcc.broadcast %w dims [] : (!s) -> !v
  %y = apcc.map mul %x, %0 : (!v, !v) -> !v
  %sum = apcc.reduce sum %y dims [0] : (!v) -> !s
  %max = apcc.reduce max %y dims [0] : (!v) -> !s
  %ratio = apcc.map div %max, %sum : (!s, !s) -> !s
  apcc.output "ratio" %ratio : !s
}

// -----

!x = tensor<6x4xf32>
apcc.program {
  %x = apcc.input "x" : !x
  %w = apcc.state parameter "w" : tensor<4x4xf32>
  %0 = apcc.einsum "bk,kn->bn" %x, %w : (!x, tensor<4x4xf32>) -> !x
  // expected-error @+1 {{as in a batch norm in training}}
  %y = apcc.normalize %0 dims [0] epsilon 1.0e-5 : (!x) -> !x
  apcc.output "y" %y : !x
}
