// RUN: apcc-opt %s -apcc-complete | FileCheck %s

#m = #apcc.mesh<"m", "dp=5,tp=3">
#n = #apcc.mesh<"n", "tp=3", [15, 16, 17]>

// A fused QKV weight splits by heads, though tp=3 also divides its outermost factor.
// CHECK-LABEL: apcc.input "x"
// CHECK: apcc.state parameter "qkv" : {{.*}} "[8, 3*12{tp}]"
// CHECK-NOT: apcc.reshard
// CHECK: apcc.output "keys" {{.*}} "[12{dp}, 6{tp}, 2]"
apcc.program {
  %x = apcc.input "x" : tensor<12x8xf32>
  %xs = apcc.constraint %x(#m, "dp,_") : tensor<12x8xf32>
  %w = apcc.state parameter "qkv" : tensor<8x36xf32>
  %ws = apcc.constraint %w(#m, "_,tp") : tensor<8x36xf32>
  %0 = apcc.einsum "mk,kn->mn" %xs, %ws : (tensor<12x8xf32>, tensor<8x36xf32>) -> tensor<12x36xf32>
  %1 = apcc.slice %0 dim 1 from 12 : (tensor<12x36xf32>) -> tensor<12x12xf32>
  %2 = apcc.reshape %1 : (tensor<12x12xf32>) -> tensor<12x6x2xf32>
  apcc.output "keys" %2 : tensor<12x6x2xf32>
}

// Layouts flow backward too, and uneven rows survive a reshape.
// CHECK-LABEL: apcc.input "flat"
// CHECK-SAME: "[12{dp}*14]"
apcc.program {
  %0 = apcc.input "flat" : tensor<168xf32>
  %1 = apcc.reshape %0 : (tensor<168xf32>) -> tensor<12x14xf32>
  %2 = apcc.constraint %1(#m, "dp,_") : tensor<12x14xf32>
  apcc.output "rows" %2 : tensor<12x14xf32>
}

// A value stays whole if one user needs it whole: slicing is free.
// CHECK-LABEL: apcc.input "shared"
// CHECK-SAME: "[6]"
apcc.program {
  %0 = apcc.input "shared" : tensor<6xf32>
  %1 = apcc.scan %0 dim 0 : (tensor<6xf32>) -> tensor<6xf32>
  %2 = apcc.map exp %0 : (tensor<6xf32>) -> tensor<6xf32>
  %3 = apcc.constraint %2(#m, "tp") : tensor<6xf32>
  apcc.output "sums" %1 : tensor<6xf32>
  apcc.output "split" %3 : tensor<6xf32>
}

// Ops run where their weights are, and a value that two of them need moves once.
// CHECK-LABEL: apcc.input "sent"
// CHECK: %[[MOVED:.*]] = apcc.reshard %0 : {{.*}}#m{{.*}} -> {{.*}}#n
// CHECK-NEXT: apcc.map mul %[[MOVED]]
// CHECK-NEXT: apcc.map add %[[MOVED]]
apcc.program {
  %0 = apcc.input "sent" : tensor<6xf32>
  %x = apcc.constraint %0(#m, "tp") : tensor<6xf32>
  %1 = apcc.state parameter "w" : tensor<6xf32>
  %w = apcc.constraint %1(#n, "tp") : tensor<6xf32>
  %2 = apcc.map mul %x, %w : (tensor<6xf32>, tensor<6xf32>) -> tensor<6xf32>
  %3 = apcc.map add %x, %w : (tensor<6xf32>, tensor<6xf32>) -> tensor<6xf32>
  apcc.output "product" %2 : tensor<6xf32>
  apcc.output "sum" %3 : tensor<6xf32>
}

// An op takes its operand as annotated.
// CHECK-LABEL: apcc.input "gathered"
// CHECK-NEXT: apcc.reshard %0 : {{.*}}"[6{tp}]"{{.*}} -> {{.*}}"[6]"
// CHECK-NEXT: apcc.map exp %1 :
apcc.program {
  %0 = apcc.input "gathered" : tensor<6xf32>
  %1 = apcc.constraint %0(#m, "tp") : tensor<6xf32>
  %2 = apcc.map exp %1 {apcc.annotation = #apcc.annotation<#m, ["_"], [unit]>} : (tensor<6xf32>) -> tensor<6xf32>
  apcc.output "y" %2 : tensor<6xf32>
}
