// RUN: apcc-opt %s -apcc-shard-weights='job="zero { stage: 3 }"' | FileCheck %s --check-prefix=SHARD
// RUN: apcc-opt %s -apcc-shard-weights='job="zero { stage: 3 }"' -apcc-gather-weights | FileCheck %s

#m = #apcc.mesh<"m", "dp=2">
!weight = tensor<4x4xf32, #apcc.sharding<#m, "[4, 4]">>
!cast = tensor<4x4xbf16, #apcc.sharding<#m, "[4, 4]">>
!rows = tensor<8x4xbf16, #apcc.sharding<#m, "[8{dp}, 4]">>

// SHARD: %[[A:.*]] = apcc.state parameter "a.weight" {{.*}} : tensor<4x4xf32, {{.*}}"[4{dp}, 4]"
// SHARD: apcc.working_copy %[[A]] {{.*}}layer = 0{{.*}} -> tensor<4x4xbf16, {{.*}}"[4, 4]"

// Shards are cast, then gathered a layer ahead, and again for a layer's second visit.
// CHECK: %[[A:.*]] = apcc.state parameter "a.weight"
// CHECK: %[[B:.*]] = apcc.state parameter "b.weight"
// CHECK: apcc.map convert %[[A]]
// CHECK-NEXT: apcc.reshard {{.*}}apcc.prefetch
// CHECK-NEXT: apcc.map convert %[[B]]
// CHECK-NEXT: apcc.reshard
// CHECK-NEXT: apcc.einsum
// CHECK-NEXT: apcc.map convert %[[A]]
// CHECK-NEXT: %[[AGAIN:.*]] = apcc.reshard
// CHECK-NEXT: %[[Y:.*]] = apcc.einsum
// CHECK-NEXT: apcc.einsum "mk,kn->mn" %[[Y]], %[[AGAIN]]
apcc.program {
  %x = apcc.input "x" : !rows
  %a = apcc.state parameter "a.weight" : !weight
  %b = apcc.state parameter "b.weight" : !weight
  %a16 = apcc.map convert %a : (!weight) -> !cast
  %b16 = apcc.map convert %b : (!weight) -> !cast
  %0 = apcc.einsum "mk,kn->mn" %x, %a16 : (!rows, !cast) -> !rows
  %1 = apcc.einsum "mk,kn->mn" %0, %b16 : (!rows, !cast) -> !rows
  %2 = apcc.einsum "mk,kn->mn" %1, %a16 : (!rows, !cast) -> !rows
  apcc.output "y" %2 : !rows
}
