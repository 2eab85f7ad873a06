// RUN: apcc-opt %s -apcc-coalesce='cluster=h100:1x8' | FileCheck %s

#m = #apcc.mesh<"m", "a=2">
!whole = tensor<8x8xf32, #apcc.sharding<#m, "[8, 8]">>
!partial = tensor<8x8xf32, #apcc.sharding<#m, "[8, 8] sum{a}">>
!large = tensor<100000000xf32, #apcc.sharding<#m, "[100000000]">>
!large_partial = tensor<100000000xf32, #apcc.sharding<#m, "[100000000] sum{a}">>

apcc.program {
  // What reads the first moves behind both.
  // CHECK-LABEL: apcc.input "large"
  // CHECK-NEXT: apcc.map exp
  // CHECK-NEXT: %[[BOTH:.*]]:2 = apcc.collective all_reduce
  // CHECK-NEXT: apcc.map neg %[[BOTH]]#0
  %a = apcc.input "a" : !partial
  %large = apcc.input "large" : !large_partial
  %0 = apcc.collective all_reduce(%a) : (!partial) -> !whole
  %1 = apcc.map neg %0 : (!whole) -> !whole
  %2 = apcc.map exp %a : (!partial) -> !partial
  %3 = apcc.collective all_reduce(%2) : (!partial) -> !whole

  // A matmul hides what comes before it, and the second of these needs the first.
  // CHECK-NEXT: apcc.einsum
  // CHECK-NEXT: apcc.collective all_reduce(%{{[0-9]+}}) :
  // CHECK-NEXT: apcc.map mul
  // CHECK-NEXT: apcc.collective all_reduce(%{{[0-9]+}}) :
  %4 = apcc.einsum "mk,kn->mn" %1, %1 : (!whole, !whole) -> !whole
  %5 = apcc.collective all_reduce(%a) : (!partial) -> !whole
  %6 = apcc.map mul %a, %5 : (!partial, !whole) -> !partial
  %7 = apcc.collective all_reduce(%6) : (!partial) -> !whole

  // A large one would hold the small one up.
  // CHECK-NEXT: apcc.collective all_reduce(%{{[0-9]+}}) :
  %8 = apcc.collective all_reduce(%large) : (!large_partial) -> !large
}
