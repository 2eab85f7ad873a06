// RUN: apcc-opt %s -split-input-file -verify-diagnostics -apcc-precision='job="precision: BF16"' | FileCheck %s

// A trained matrix is converted once, behind its constraint. A frozen one is stored in 16 bits.
// CHECK-LABEL: apcc.input "layers"
// CHECK: %[[W:.*]] = apcc.state parameter "w" {{.*}}xf32>
// CHECK-NEXT: %[[PLACED:.*]] = apcc.constraint %[[W]]({{.*}}xf32>
// CHECK-NEXT: %[[COPY:.*]] = apcc.map convert %[[PLACED]] {{.*}}xbf16>
// CHECK-NEXT: %[[FROZEN:.*]] = apcc.state parameter "frozen" : tensor<4x4xbf16>
// CHECK-NEXT: apcc.state parameter "scale" {{.*}}xf32>
// CHECK-NEXT: %[[A:.*]] = apcc.einsum {{.*}}, %[[COPY]] {{.*}} -> tensor<2x4xbf16>
// The norm works in f32, and is rounded once.
// CHECK-NEXT: %[[WIDE:.*]] = apcc.map convert %[[A]]
// CHECK-NEXT: apcc.normalize %[[WIDE]] {{.*}} -> tensor<2x4xf32>
// CHECK: %[[SCALED:.*]] = apcc.map mul {{.*}} -> tensor<2x4xf32>
// CHECK-NEXT: %[[ROUNDED:.*]] = apcc.map convert %[[SCALED]]
// CHECK-NEXT: %[[B:.*]] = apcc.einsum {{.*}} %[[ROUNDED]], %[[FROZEN]]
// CHECK-NEXT: %[[RESIDUAL:.*]] = apcc.map add %[[A]], %[[B]] {{.*}} -> tensor<2x4xbf16>
// CHECK-NEXT: apcc.einsum {{.*}} %[[RESIDUAL]], %[[COPY]]
// CHECK: apcc.output "y" {{.*}}xf32>
!x = tensor<2x4xf32>
!w = tensor<4x4xf32>
apcc.program {
  %x = apcc.input "layers" : !x
  %0 = apcc.state parameter "w" {apcc.trained} : !w
  %w = apcc.constraint %0 (#apcc.mesh<"m", "a=2">, "a,_") : !w
  %frozen = apcc.state parameter "frozen" : !w
  %scale = apcc.state parameter "scale" {apcc.trained} : tensor<4xf32>
  %a = apcc.einsum "mk,kn->mn" %x, %w : (!x, !w) -> !x
  %1 = apcc.normalize %a dims [1] epsilon 1.0e-5 : (!x) -> !x
  %2 = apcc.broadcast %scale dims [1] : (tensor<4xf32>) -> !x
  %3 = apcc.map mul %1, %2 : (!x, !x) -> !x
  %b = apcc.einsum "mk,kn->mn" %3, %frozen : (!x, !w) -> !x
  %4 = apcc.map add %a, %b : (!x, !x) -> !x
  %5 = apcc.einsum "mk,kn->mn" %4, %w : (!x, !w) -> !x
  apcc.output "y" %5 : !x
}

// -----

// A model in 16 bits gets masters, and a softmax in f32.
// CHECK-LABEL: apcc.input "exported"
// CHECK-NEXT: %[[W:.*]] = apcc.state parameter "w" {{.*}}xf32>
// CHECK-NEXT: apcc.map convert %[[W]] {{.*}}xbf16>
// CHECK: apcc.softmax {{.*}} -> tensor<4x4xf32>
// CHECK: apcc.output "y" {{.*}}xbf16>
!x = tensor<4x4xbf16>
apcc.program {
  %x = apcc.input "exported" : !x
  %w = apcc.state parameter "w" {apcc.trained} : !x
  %0 = apcc.einsum "mk,kn->mn" %x, %w : (!x, !x) -> !x
  %1 = apcc.softmax %0 dim 1 : (!x) -> !x
  apcc.output "y" %1 : !x
}

// -----

!x = tensor<4x4xf16>
// expected-error @below {{the model computes in f16, so it cannot take --precision bf16}}
apcc.program {
  %x = apcc.input "other_type" : !x
  %0 = apcc.einsum "mk,kn->mn" %x, %x : (!x, !x) -> !x
  apcc.output "y" %0 : !x
}
