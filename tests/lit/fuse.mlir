// RUN: apcc-opt %s -apcc-fuse | FileCheck %s

#m = #apcc.mesh<"m", "a=3">
!t = tensor<4x6xf32, #apcc.sharding<#m, "[4{a}, 6]">>
!rows = tensor<4xf32, #apcc.sharding<#m, "[4{a}]">>
!columns = tensor<6xf32, #apcc.sharding<#m, "[6] sum{a}">>

// A row's statistics, their use, and a sum down the columns are one kernel.
// CHECK-LABEL: apcc.input "x"
// CHECK-NEXT: %1:2 = apcc.fusion(%0)
// CHECK: apcc.reduce sum %arg0 dims [1] {along_row}
// CHECK-NEXT: apcc.map sqrt
// CHECK-NEXT: apcc.broadcast
// CHECK-NEXT: %[[Y:.*]] = apcc.map div
// CHECK-NEXT: %[[SUMS:.*]] = apcc.reduce sum %[[Y]] dims [0] :
// CHECK-NEXT: apcc.yield %[[Y]], %[[SUMS]]
apcc.program {
  %x = apcc.input "x" : !t
  %0 = apcc.reduce sum %x dims [1] : (!t) -> !rows
  %1 = apcc.map sqrt %0 : (!rows) -> !rows
  %2 = apcc.broadcast %1 dims [0] : (!rows) -> !t
  %3 = apcc.map div %x, %2 : (!t, !t) -> !t
  %4 = apcc.reduce sum %3 dims [0] : (!t) -> !columns
  apcc.output "y" %3 : !t
  apcc.output "sums" %4 : !columns
}

// Fusing round the scan would make a cycle, and no kernel spans two sections.
// CHECK-LABEL: apcc.input "apart"
// CHECK-NEXT: %[[EXP:.*]] = apcc.fusion(%0)
// CHECK: %[[SCAN:.*]] = apcc.scan %[[EXP]]
// CHECK-NEXT: %[[SUM:.*]] = apcc.fusion(%[[EXP]], %[[SCAN]])
// CHECK: apcc.section backward
// CHECK-NEXT: apcc.fusion(%[[SUM]])
apcc.program {
  %x = apcc.input "apart" : !t
  %0 = apcc.map exp %x : (!t) -> !t
  %1 = apcc.scan %0 dim 1 : (!t) -> !t
  %2 = apcc.map add %0, %1 : (!t, !t) -> !t
  apcc.section backward
  %3 = apcc.map neg %2 : (!t) -> !t
  apcc.output "y" %3 : !t
}
