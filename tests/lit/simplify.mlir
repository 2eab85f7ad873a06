// RUN: apcc-opt %s -apcc-simplify | FileCheck %s

// CHECK-LABEL: apcc.program
// CHECK-NEXT: apcc.constant dense<[5, 6, 7]>
// CHECK-NEXT: apcc.output "small_arithmetic_folds"
apcc.program {
  %0 = apcc.iota : tensor<3xi64>
  %1 = apcc.constant dense<5> : tensor<3xi64> -> tensor<3xi64>
  %2 = apcc.map add %0, %1 : (tensor<3xi64>, tensor<3xi64>) -> tensor<3xi64>
  apcc.output "small_arithmetic_folds" %2 : tensor<3xi64>
}

// CHECK-LABEL: apcc.program
// CHECK-NEXT: apcc.iota
// CHECK-NEXT: apcc.broadcast
// CHECK-NEXT: apcc.output "large_values_stay_symbolic"
apcc.program {
  %0 = apcc.iota : tensor<512xi64>
  %1 = apcc.broadcast %0 dims [1] : (tensor<512xi64>) -> tensor<512x512xi64>
  apcc.output "large_values_stay_symbolic" %1 : tensor<512x512xi64>
}

// CHECK-LABEL: apcc.program
// CHECK-NOT: apcc.transpose
// CHECK: apcc.einsum "mk,nk->nm" %0, %1
// CHECK-NEXT: apcc.output "transposes_fold_into_einsums"
apcc.program {
  %0 = apcc.input "x" : tensor<2x3xf32>
  %1 = apcc.input "w" : tensor<4x3xf32>
  %2 = apcc.transpose %1 order [1, 0] : (tensor<4x3xf32>) -> tensor<3x4xf32>
  %3 = apcc.einsum "mk,kn->mn" %0, %2 : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  %4 = apcc.transpose %3 order [1, 0] : (tensor<2x4xf32>) -> tensor<4x2xf32>
  apcc.output "transposes_fold_into_einsums" %4 : tensor<4x2xf32>
}

// CHECK-LABEL: apcc.program
// CHECK-NEXT: apcc.input
// CHECK-NEXT: %1 = apcc.map exp %0
// CHECK-NEXT: apcc.map add %1, %1
// CHECK-NEXT: apcc.output "repeated_work_is_shared"
apcc.program {
  %0 = apcc.input "x" : tensor<6xf32>
  %1 = apcc.reshape %0 : (tensor<6xf32>) -> tensor<2x3xf32>
  %2 = apcc.reshape %1 : (tensor<2x3xf32>) -> tensor<6xf32>
  %3 = apcc.map exp %0 : (tensor<6xf32>) -> tensor<6xf32>
  %4 = apcc.map exp %2 : (tensor<6xf32>) -> tensor<6xf32>
  %5 = apcc.map add %3, %4 : (tensor<6xf32>, tensor<6xf32>) -> tensor<6xf32>
  apcc.output "repeated_work_is_shared" %5 : tensor<6xf32>
}

// CHECK-LABEL: apcc.program
// CHECK: apcc.scan {{.*}} -> tensor<1x6xf32>
// CHECK-NEXT: apcc.reshape
// CHECK-NEXT: apcc.broadcast {{.*}} -> tensor<4096x6xf32>
// CHECK-NEXT: apcc.output "equal_rows_are_computed_once"
apcc.program {
  %0 = apcc.input "x" : tensor<6xf32>
  %1 = apcc.broadcast %0 dims [1] : (tensor<6xf32>) -> tensor<4096x6xf32>
  %2 = apcc.scan %1 dim 1 : (tensor<4096x6xf32>) -> tensor<4096x6xf32>
  apcc.output "equal_rows_are_computed_once" %2 : tensor<4096x6xf32>
}

// CHECK-LABEL: apcc.program
// CHECK-NEXT: apcc.constant dense<true>
// CHECK-NEXT: apcc.output "a_large_value_that_turns_out_uniform_folds"
apcc.program {
  %0 = apcc.iota : tensor<4096xi64>
  %1 = apcc.map neg %0 : (tensor<4096xi64>) -> tensor<4096xi64>
  %2 = apcc.map less_equal %1, %0 : (tensor<4096xi64>, tensor<4096xi64>) -> tensor<4096xi1>
  apcc.output "a_large_value_that_turns_out_uniform_folds" %2 : tensor<4096xi1>
}
