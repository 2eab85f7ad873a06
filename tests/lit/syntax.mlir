// RUN: apcc-opt %s | apcc-opt | FileCheck %s
// RUN: apcc-opt %s -mlir-print-op-generic | apcc-opt | FileCheck %s

// CHECK-DAG: #plain = #apcc.mesh<"plain", "dp=5,tp=4">
// CHECK-DAG: #strided = #apcc.mesh<"strided", "x=2,y=2", from 20 by [1, 2]>
// CHECK-DAG: #listed = #apcc.mesh<"listed", "x=3", [26, 24, 25]>
#plain = #apcc.mesh<"plain", "dp=5,tp=4">
#strided = #apcc.mesh<"strided", "x=2,y=2", [20, 22, 21, 23]>
#listed = #apcc.mesh<"listed", "x=3", [26, 24, 25]>

// CHECK: apcc.program on [#plain, #strided, #listed]
apcc.program on [#plain, #strided, #listed] {
  // CHECK: "uneven_and_inner" : tensor<168x144xf32, #apcc.sharding<#plain, "[12{dp}*14, 3*48{tp}]">>
  %0 = apcc.input "uneven_and_inner" : tensor<168x144xf32, #apcc.sharding<#plain, "[12{dp}*14, 3*12{tp}*4]">>
  // CHECK: "[2{tp(2@2)}, 2] sum{dp+tp(2@1)}"
  %1 = apcc.input "parts_of_an_axis" : tensor<2x2xf32, #apcc.sharding<#plain, "[2{tp(2@2)}, 2] sum{tp(2@1)+dp}">>
  %2 = apcc.input "plain" : tensor<4x4xf32>
  // CHECK: apcc.constraint %2(#listed, "x,?")
  %3 = apcc.constraint %2(#listed, "x,?") : tensor<4x4xf32>
  // CHECK: apcc.einsum "mk,kn->mn" %2, %3 {apcc.annotation = #apcc.annotation<#strided, ["_,x", unit], ["y,_"]>}
  %4 = apcc.einsum "mk,kn->mn" %2, %3 {apcc.annotation = #apcc.annotation<#strided, ["_,x", unit], ["y,_"]>}
      : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
}
