// RUN: apcc-opt %s -apcc-autodiff -split-input-file -verify-diagnostics | FileCheck %s

// Only what leads to a parameter is differentiated.
// CHECK-LABEL: apcc.section backward
// CHECK-NEXT: %[[ONES:.*]] = apcc.constant dense<1.0{{.*}} -> tensor<2x4xf32>
// CHECK-NEXT: %[[DW:.*]] = apcc.einsum "mk,mn->kn" %0, %[[ONES]]
// CHECK-NEXT: apcc.gradient %1 = %[[DW]]
// CHECK-NEXT: {{^  [}]}}
apcc.program {
  %x = apcc.input "x" : tensor<2x3xf32>
  %w = apcc.state parameter "w" : tensor<3x4xf32>
  %unused = apcc.state parameter "unused" : tensor<3xf32>
  %0 = apcc.einsum "mk,kn->mn" %x, %w : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  %1 = apcc.reduce sum %0 dims [0, 1] : (tensor<2x4xf32>) -> tensor<f32>
  apcc.output "loss" %1 {loss} : tensor<f32>
}

// -----

// The gradients of disjoint slices are joined, not padded and summed. Here they are swapped halves.
// CHECK-LABEL: apcc.section backward
// CHECK: %[[FIRST:.*]] = apcc.map mul %{{.*}}, %2
// CHECK: %[[SECOND:.*]] = apcc.map mul %{{.*}}, %1
// CHECK-NEXT: %[[DW:.*]] = apcc.concat %[[FIRST]], %[[SECOND]] dim 0
// CHECK-NEXT: apcc.gradient %0 = %[[DW]]
apcc.program {
  %w = apcc.state parameter "w" : tensor<4xf32>
  %0 = apcc.slice %w dim 0 from 0 : (tensor<4xf32>) -> tensor<2xf32>
  %1 = apcc.slice %w dim 0 from 2 : (tensor<4xf32>) -> tensor<2xf32>
  %2 = apcc.map mul %0, %1 : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %3 = apcc.reduce sum %2 dims [0] : (tensor<2xf32>) -> tensor<f32>
  apcc.output "loss" %3 {loss} : tensor<f32>
}

// -----

apcc.program {
  %w = apcc.state parameter "w" : tensor<f32>
  %0 = apcc.stop_gradient %w : (tensor<f32>) -> tensor<f32>
  // expected-error @below {{the loss depends on no parameter}}
  apcc.output "loss" %0 {loss} : tensor<f32>
}
