// RUN: apcc-opt %s -apcc-optimizer='kind=sgd lr=0.5' | FileCheck %s --check-prefix=SGD
// RUN: apcc-opt %s -apcc-optimizer='kind=adamw' | FileCheck %s --check-prefix=ADAM
// RUN: not apcc-opt %s -apcc-optimizer='kind=lion' 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// SGD: apcc.section update
// SGD-NEXT: apcc.state hyperparameter "m:lr" {fill = 5.000000e-01
// SGD: %[[STEP:.*]] = apcc.map mul %1,
// SGD-NEXT: %[[NEW:.*]] = apcc.map sub %0, %[[STEP]]
// SGD-NEXT: apcc.assign %0 = %[[NEW]]

// ADAM: apcc.state optimizer_state "m:step"
// ADAM: apcc.state optimizer_state "w:exp_avg" {{.*}} "[4{a}]"
// ADAM: apcc.state optimizer_state "w:exp_avg_sq" {{.*}} "[4{a}]"
// ADAM-COUNT-3: apcc.assign

// UNKNOWN: there is no optimizer named lion

!split = tensor<4xf32, #apcc.sharding<#apcc.mesh<"m", "a=2">, "[4{a}]">>
apcc.program {
  %w = apcc.state parameter "w" : !split
  %g = apcc.input "g" : !split
  apcc.gradient %w = %g : !split
}
