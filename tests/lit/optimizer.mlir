// RUN: apcc-opt %s -apcc-optimizer='job={optimizer { kind: SGD lr: 0.5 }}' \
// RUN:   | FileCheck %s --check-prefix=SGD
// RUN: apcc-opt %s -apcc-optimizer='job={optimizer { kind: ADAMW }}' \
// RUN:   | FileCheck %s --check-prefix=ADAM
// RUN: apcc-opt %s -apcc-optimizer='job={optimizer { kind: SGD }}' -apcc-partition \
// RUN:   | FileCheck %s --check-prefix=NORM --implicit-check-not=reshard
// RUN: apcc-opt %s -apcc-optimizer='job={optimizer { kind: SGD clip_norm: 1 }}' -apcc-partition \
// RUN:   | FileCheck %s --check-prefix=CLIP --implicit-check-not=reshard
// RUN: not apcc-opt %s -apcc-optimizer 2>&1 | FileCheck %s --check-prefix=NONE

// The rates are a vector in the order of the names, and `w` has a quarter of the job's.
// SGD: apcc.section update
// SGD: apcc.state hyperparameter "m:lr" {fill = 5.000000e-01
// SGD: apcc.constant dense<[1.000000e+00, 2.500000e-01]>
// SGD: %[[STEP:.*]] = apcc.map mul %2, %{{[0-9][0-9]}}
// SGD-NEXT: %[[NEW:.*]] = apcc.map sub %0, %[[STEP]]
// SGD-NEXT: apcc.assign %0 = %[[NEW]]

// ADAM: apcc.state optimizer_state "m:step" {{.*}} tensor<2xf64
// ADAM: apcc.state optimizer_state "w:exp_avg" {{.*}} "[4{a}]"
// ADAM: apcc.state optimizer_state "w:exp_avg_sq" {{.*}} "[4{a}]"
// ADAM-COUNT-6: apcc.assign

// The host adds up the ranks' terms...
// NORM: apcc.output "statistic:grad_squares:m:0" {{.*}} "[] sum{a}"

// ...unless the update needs the norm. Then both gradients share one reduction.
// CLIP: apcc.reshard {{.*}} "[] sum{a}"
// CLIP: apcc.map minimum

// NONE: the job names no optimizer

!split = tensor<4xf32, #apcc.sharding<#apcc.mesh<"m", "a=2">, "[4{a}]">>
apcc.program {
  %w = apcc.state parameter "w" {apcc.lr = 0.125} : !split
  %v = apcc.state parameter "v" : !split
  %g = apcc.input "g" : !split
  %h = apcc.input "h" : !split
  apcc.gradient %w = %g : !split
  apcc.gradient %v = %h : !split
}
