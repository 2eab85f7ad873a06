// RUN: apcc-opt %s -apcc-startup | FileCheck %s

#m = #apcc.mesh<"m", "a=2">
!whole = tensor<4xf32, #apcc.sharding<#m, "[4]">>

// CHECK: apcc.section startup
// CHECK-NEXT: %[[SHARED:.*]] = apcc.state parameter "shared"
// CHECK-NEXT: apcc.collective broadcast(%[[SHARED]])
// CHECK-NEXT: apcc.state parameter "split"
// CHECK-NEXT: apcc.state optimizer_state "filled"
// CHECK-NEXT: apcc.section forward
// CHECK-NEXT: apcc.input
apcc.program {
  %0 = apcc.input "x" : !whole
  %1 = apcc.state parameter "shared" : !whole
  %2 = apcc.state parameter "split" : tensor<4xf32, #apcc.sharding<#m, "[4{a}]">>
  %3 = apcc.state optimizer_state "filled" {fill = 0.0} : !whole
}
