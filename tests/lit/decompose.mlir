// RUN: apcc-opt %s -apcc-decompose | FileCheck %s

#m = #apcc.mesh<"m", "a=2,b=2">
!x = tensor<4x6xf32, #apcc.sharding<#m, "[4{a}, 6{b}]">>

// The primitives keep the composite's layout, even along the reduced dimension.
// CHECK: apcc.reduce max %0 dims [1] {{.*}} -> tensor<4xf32, #apcc.sharding<#m, "[4{a}]">>
// CHECK: %[[EXP:.*]] = apcc.map exp {{.*}} -> {{.*}}"[4{a}, 6{b}]"
// CHECK-NEXT: apcc.reduce sum %[[EXP]] dims [1]
// CHECK: %[[Y:.*]] = apcc.map mul %[[EXP]]
// CHECK-NEXT: apcc.output "y" %[[Y]]
apcc.program {
  %0 = apcc.input "x" : !x
  %1 = apcc.softmax %0 dim 1 : (!x) -> !x
  %2 = apcc.stop_gradient %1 : (!x) -> !x
  apcc.output "y" %2 : !x
}
