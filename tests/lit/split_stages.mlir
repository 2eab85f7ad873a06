// RUN: apcc-opt %s -apcc-split-stages | FileCheck %s

#a = #apcc.mesh<"a", "x=2">
#b = #apcc.mesh<"b", "x=2", [1, 2]>
!here = tensor<4xf32, #apcc.sharding<#a, "[4{x}]">>
!there = tensor<4xf32, #apcc.sharding<#b, "[4{x}]">>

// Rank 0 only sends, rank 1 is in both meshes, and rank 2 only receives.
// CHECK: apcc.program on [#a] {
// CHECK-NEXT: apcc.input
// CHECK-NEXT: apcc.collective send_recv(%0) {channel = 0 : i64, remote = #apcc.sharding<#b, {{.*}} -> ()
// CHECK-NEXT: {{^  [}]}}
// CHECK-NEXT: apcc.program on [#a, #b] {
// CHECK-NEXT: apcc.input
// CHECK-NEXT: %1 = apcc.collective send_recv(%0) {channel = 0 : i64}
// CHECK-NEXT: apcc.output
// CHECK: apcc.program on [#b] {
// CHECK-NEXT: %0 = apcc.collective send_recv() {channel = 0 : i64, remote = #apcc.sharding<#a,
// CHECK-NEXT: apcc.output "y" %0
apcc.program on [#a, #b] {
  %0 = apcc.input "x" : !here
  %1 = apcc.collective send_recv(%0) : (!here) -> !there
  apcc.output "y" %1 : !there
}
