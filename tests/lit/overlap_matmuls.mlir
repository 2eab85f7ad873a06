// RUN: apcc-opt %s -apcc-overlap-matmuls='cluster=h100:1x8' | FileCheck %s

#m = #apcc.mesh<"m", "a=8">
!rows = tensor<32768x8192xbf16, #apcc.sharding<#m, "[32768{a}, 8192]">>
!whole = tensor<32768x8192xbf16, #apcc.sharding<#m, "[32768, 8192]">>
!partial = tensor<32768x8192xbf16, #apcc.sharding<#m, "[32768, 8192] sum{a}">>
!columns = tensor<32768x8192xbf16, #apcc.sharding<#m, "[32768, 8192{a}]">>
!up = tensor<8192x8192xbf16, #apcc.sharding<#m, "[8192, 8192{a}]">>
!down = tensor<8192x8192xbf16, #apcc.sharding<#m, "[8192{a}, 8192]">>
!few_rows = tensor<8x8192xbf16, #apcc.sharding<#m, "[8{a}, 8192]">>
!few_partial = tensor<8x8192xbf16, #apcc.sharding<#m, "[8, 8192] sum{a}">>
!few_columns = tensor<8x8192xbf16, #apcc.sharding<#m, "[8, 8192{a}]">>

apcc.program {
  %up = apcc.input "up" : !up
  %down = apcc.input "down" : !down

  // The second piece is under way before the first is multiplied.
  // CHECK-LABEL: apcc.input "x"
  // CHECK: %[[FIRST:.*]] = apcc.collective all_gather
  // CHECK: %[[SECOND:.*]] = apcc.collective all_gather
  // CHECK: apcc.einsum "mk,kn->mn" %[[FIRST]]
  // CHECK: apcc.einsum "mk,kn->mn" %[[SECOND]]
  // CHECK: apcc.concat
  %x = apcc.input "x" : !rows
  %0 = apcc.collective all_gather(%x) : (!rows) -> !whole
  %1 = apcc.einsum "mk,kn->mn" %0, %up : (!whole, !up) -> !columns
  apcc.output "a" %1 : !columns

  // CHECK-LABEL: apcc.input "y"
  // CHECK: %[[FIRST:.*]] = apcc.einsum
  // CHECK-NEXT: apcc.collective reduce_scatter(%[[FIRST]])
  // CHECK: %[[SECOND:.*]] = apcc.einsum
  // CHECK-NEXT: apcc.collective reduce_scatter(%[[SECOND]])
  // CHECK: apcc.concat
  %y = apcc.input "y" : !columns
  %2 = apcc.einsum "mk,kn->mn" %y, %down : (!columns, !down) -> !partial
  %3 = apcc.collective reduce_scatter(%2) : (!partial) -> !rows
  apcc.output "b" %3 : !rows

  // This product hides the next gather.
  // CHECK-LABEL: apcc.input "hiding"
  // CHECK-NEXT: apcc.collective all_gather
  // CHECK-NEXT: apcc.einsum
  // CHECK-NEXT: apcc.collective all_gather
  // CHECK-NEXT: apcc.output "d"
  %hiding = apcc.input "hiding" : !rows
  %6 = apcc.collective all_gather(%hiding) : (!rows) -> !whole
  %7 = apcc.einsum "mk,kn->mn" %6, %up : (!whole, !up) -> !columns
  %8 = apcc.collective all_gather(%x) : (!rows) -> !whole
  apcc.output "d" %7 : !columns
  apcc.output "e" %8 : !whole

  // Further latencies would cost more than this one's overlap gains.
  // CHECK-LABEL: apcc.input "few"
  // CHECK-NEXT: apcc.einsum
  // CHECK-NEXT: apcc.collective reduce_scatter
  // CHECK-NEXT: apcc.output "c"
  %few = apcc.input "few" : !few_columns
  %4 = apcc.einsum "mk,kn->mn" %few, %down : (!few_columns, !down) -> !few_partial
  %5 = apcc.collective reduce_scatter(%4) : (!few_partial) -> !few_rows
  apcc.output "c" %5 : !few_rows

  // Nothing waits for this one before the update is under way.
  // CHECK-NEXT: apcc.einsum
  // CHECK-NEXT: apcc.collective reduce_scatter
  // CHECK-NEXT: apcc.section update
  %9 = apcc.einsum "mk,kn->mn" %y, %down : (!columns, !down) -> !partial
  %10 = apcc.collective reduce_scatter(%9) : (!partial) -> !rows
  apcc.section update
  apcc.output "f" %10 : !rows
}
