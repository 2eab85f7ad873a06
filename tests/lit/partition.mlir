// RUN: apcc-opt %s -apcc-partition | FileCheck %s

#m = #apcc.mesh<"m", "a=2">
!rows = tensor<4x4xf32, #apcc.sharding<#m, "[4{a}, 4]">>
!whole = tensor<4xf32, #apcc.sharding<#m, "[4]">>
!split = tensor<4xf32, #apcc.sharding<#m, "[4{a}]">>

// A partial sum is reduced before a bias is added.
// CHECK-LABEL: apcc.input "bias"
// CHECK: %[[PART:.*]] = apcc.reduce sum {{.*}} -> {{.*}}"[4] sum{a}"
// CHECK-NEXT: %[[SUM:.*]] = apcc.reshard %[[PART]] {{.*}} -> {{.*}}"[4]"
// CHECK-NEXT: apcc.map add %[[SUM]], %0
apcc.program {
  %b = apcc.input "bias" : !whole
  %x = apcc.input "x" : !rows
  %0 = apcc.reduce sum %x dims [0] : (!rows) -> !whole
  %1 = apcc.map add %0, %b : (!whole, !whole) -> !whole
  apcc.output "y" %1 : !whole
}

// Partial terms are added first, wherever they stand in a sum.
// CHECK-LABEL: apcc.input "residual"
// CHECK: %[[BOTH:.*]] = apcc.map add {{.*}} -> {{.*}}"[4] sum{a}"
// CHECK-NEXT: %[[SUM:.*]] = apcc.reshard %[[BOTH]]
// CHECK-NEXT: apcc.map add %[[SUM]], %0
apcc.program {
  %r = apcc.input "residual" : !whole
  %x = apcc.input "x" : !rows
  %y = apcc.input "y" : !rows
  %0 = apcc.reduce sum %x dims [0] : (!rows) -> !whole
  %1 = apcc.reduce sum %y dims [0] : (!rows) -> !whole
  %2 = apcc.sum %0, %r, %1 : (!whole, !whole, !whole) -> !whole
  apcc.output "z" %2 : !whole
}

// Partial maxima do not add.
// CHECK-LABEL: apcc.input "maxima"
// CHECK-NEXT: apcc.reduce max {{.*}} -> {{.*}}"[4] max{a}"
// CHECK-NEXT: %[[MAX:.*]] = apcc.reshard
// CHECK-NEXT: apcc.map add %[[MAX]], %[[MAX]]
apcc.program {
  %x = apcc.input "maxima" : !rows
  %0 = apcc.reduce max %x dims [0] : (!rows) -> !whole
  %1 = apcc.map add %0, %0 : (!whole, !whole) -> !whole
  apcc.output "y" %1 : !whole
}

// A layout that the op cannot keep is corrected, not trusted.
// CHECK-LABEL: apcc.input "scanned"
// CHECK-NEXT: apcc.reshard %0 {{.*}} -> {{.*}}"[4]"
// CHECK-NEXT: apcc.scan %1 {{.*}} -> {{.*}}"[4]"
// CHECK-NEXT: apcc.reshard %2 {{.*}} -> {{.*}}"[4{a}]"
apcc.program {
  %x = apcc.input "scanned" : !split
  %0 = apcc.scan %x dim 0 : (!split) -> !split
  apcc.output "y" %0 : !split
}
