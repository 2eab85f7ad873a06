// RUN: apcc-opt %s -apcc-move-casts | FileCheck %s

#m = #apcc.mesh<"m", "a=2">
#rows = #apcc.sharding<#m, "[4{a}]">
#whole = #apcc.sharding<#m, "[4]">
#partial = #apcc.sharding<#m, "[4] sum{a}">

apcc.program {
  // CHECK-LABEL: apcc.input "narrowed"
  // CHECK-NEXT: %[[NARROW:.*]] = apcc.map convert
  // CHECK-NEXT: %[[GATHERED:.*]] = apcc.reshard %[[NARROW]] : tensor<4xbf16
  // CHECK-NEXT: apcc.output "a" %[[GATHERED]]
  %narrowed = apcc.input "narrowed" : tensor<4xf32, #rows>
  %0 = apcc.reshard %narrowed : tensor<4xf32, #rows> -> tensor<4xf32, #whole>
  %1 = apcc.map convert %0 : (tensor<4xf32, #whole>) -> tensor<4xbf16, #whole>
  apcc.output "a" %1 : tensor<4xbf16, #whole>

  // CHECK-LABEL: apcc.input "widened"
  // CHECK-NEXT: %[[GATHERED:.*]] = apcc.reshard {{.*}} : tensor<4xbf16
  // CHECK-NEXT: %[[WIDE:.*]] = apcc.map convert %[[GATHERED]]
  // CHECK-NEXT: apcc.output "b" %[[WIDE]]
  %widened = apcc.input "widened" : tensor<4xbf16, #rows>
  %2 = apcc.map convert %widened : (tensor<4xbf16, #rows>) -> tensor<4xf32, #rows>
  %3 = apcc.reshard %2 : tensor<4xf32, #rows> -> tensor<4xf32, #whole>
  apcc.output "b" %3 : tensor<4xf32, #whole>

  // A sum of rounded terms is not the rounded sum.
  // CHECK-LABEL: apcc.input "summed"
  // CHECK-NEXT: apcc.reshard {{.*}} : tensor<4xf32
  // CHECK-NEXT: apcc.map convert
  %summed = apcc.input "summed" : tensor<4xf32, #partial>
  %4 = apcc.reshard %summed : tensor<4xf32, #partial> -> tensor<4xf32, #whole>
  %5 = apcc.map convert %4 : (tensor<4xf32, #whole>) -> tensor<4xbf16, #whole>

  // CHECK-LABEL: apcc.state buffer "assigned"
  // CHECK: apcc.assign
  // CHECK-NEXT: apcc.reshard {{.*}} : tensor<4xf32
  %assigned = apcc.state buffer "assigned" : tensor<4xbf16, #rows>
  %before = apcc.map convert %assigned : (tensor<4xbf16, #rows>) -> tensor<4xf32, #rows>
  apcc.assign %assigned = %widened : tensor<4xbf16, #rows>
  %late = apcc.reshard %before : tensor<4xf32, #rows> -> tensor<4xf32, #whole>

  // A slice sends nothing, and leaves less to convert.
  // CHECK-LABEL: apcc.input "sliced"
  // CHECK-NEXT: apcc.reshard {{.*}} : tensor<4xf32
  // CHECK-NEXT: apcc.map convert
  %sliced = apcc.input "sliced" : tensor<4xf32, #whole>
  %6 = apcc.reshard %sliced : tensor<4xf32, #whole> -> tensor<4xf32, #rows>
  %7 = apcc.map convert %6 : (tensor<4xf32, #rows>) -> tensor<4xbf16, #rows>
}
