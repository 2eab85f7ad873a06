// RUN: apcc-opt %s -apcc-resolve-views | FileCheck %s

#m = #apcc.mesh<"m", "a=2">
!wide = tensor<2x3xf32, #apcc.sharding<#m, "[2, 3]">>
!tall = tensor<3x2xf32, #apcc.sharding<#m, "[3, 2]">>
!square = tensor<2x2xf32, #apcc.sharding<#m, "[2, 2]">>
!ids = tensor<2xi32, #apcc.sharding<#m, "[2]">>

// A matmul reads a transpose in place, but a scan needs it dense.
// CHECK-LABEL: apcc.input "x"
// CHECK-NEXT: %1 = apcc.transpose %0
// CHECK-NEXT: apcc.einsum "mk,kn->mn" %0, %1
// CHECK-NEXT: %[[COPY:.*]] = apcc.map convert %1
// CHECK-NEXT: apcc.scan %[[COPY]]
apcc.program {
  %x = apcc.input "x" : !wide
  %0 = apcc.transpose %x order [1, 0] : (!wide) -> !tall
  %1 = apcc.einsum "mk,kn->mn" %x, %0 : (!wide, !tall) -> !square
  %2 = apcc.scan %0 dim 0 : (!tall) -> !tall
  apcc.output "product" %1 : !square
  apcc.output "sums" %2 : !tall
}

// No strides transpose a reshaped transpose.
// CHECK-LABEL: apcc.input "twisted"
// CHECK-NEXT: apcc.transpose
// CHECK-NEXT: apcc.reshape
// CHECK-NEXT: apcc.map convert
// CHECK-NEXT: apcc.transpose
// CHECK-NEXT: apcc.map neg
apcc.program {
  %x = apcc.input "twisted" : !wide
  %0 = apcc.transpose %x order [1, 0] : (!wide) -> !tall
  %1 = apcc.reshape %0 : (!tall) -> !wide
  %2 = apcc.transpose %1 order [1, 0] : (!wide) -> !tall
  %3 = apcc.map neg %2 : (!tall) -> !tall
  apcc.output "y" %3 : !tall
}

// A sum with a scatter becomes a scatter onto the other term.
// CHECK-LABEL: apcc.input "dense"
// CHECK: apcc.scatter_add %1[%2] onto %0
// CHECK-NEXT: apcc.output
apcc.program {
  %dense = apcc.input "dense" : !tall
  %picks = apcc.input "picks" : !square
  %ids = apcc.input "ids" : !ids
  %0 = apcc.scatter_add %picks[%ids] axis 0 batch 0 : (!square, !ids) -> !tall
  %1 = apcc.map add %0, %dense : (!tall, !tall) -> !tall
  apcc.output "y" %1 : !tall
}
