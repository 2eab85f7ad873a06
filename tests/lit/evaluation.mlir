// RUN: apcc-opt %s -apcc-evaluation -split-input-file -verify-diagnostics | FileCheck %s

!t = tensor<6x8xf32>
!rows = tensor<6xi64>
#spec = #apcc.attention<equation = "qd,kd,ke,q->qe", scale = 1.0 : f64, biases = 0, masks = 0,
    comparisons = [], hidden = -1.0e4 : f64, hidden_replaces = false, zero_if_all_hidden = false,
    dropout = 0.5 : f64>

// Both kinds of dropout go, and with them the state that their keys came from.
// CHECK-LABEL: apcc.program
// CHECK-NEXT: %[[X:.*]] = apcc.input "x"
// CHECK-NEXT: %[[Y:.*]] = apcc.attention {{.*}}"qd,kd,ke->qe"{{.*}}dropout = 0.0{{.*}}(%[[X]], %[[X]], %[[X]])
// CHECK-NEXT: apcc.output "y" %[[Y]]
apcc.program {
  %x = apcc.input "x" : !t
  %seed = apcc.state hyperparameter "random:seed" {fill = 0.0} : tensor<i64>
  %keys = apcc.broadcast %seed dims [] : (tensor<i64>) -> !rows
  %columns = apcc.iota : tensor<8xi64>
  %0 = apcc.dropout %x keys %keys, %columns ratio 0.5 : (!t, !rows, tensor<8xi64>) -> !t
  %y = apcc.attention #spec(%0, %x, %x, %keys) : (!t, !t, !t, !rows) -> !t
  apcc.output "y" %y : !t
}

// -----

!t = tensor<4xf32>

// The running mean is read, and no longer moved.
// CHECK-LABEL: apcc.program
// CHECK-NOT: apcc.normalize
// CHECK: %[[Y:.*]] = apcc.map sub
// CHECK-NEXT: apcc.output "y" %[[Y]]
// CHECK-NEXT: }
apcc.program {
  %x = apcc.input "x" : !t
  %mean = apcc.state buffer "mean" : !t
  %0 = apcc.normalize %x dims [0] epsilon 1.0e-5 : (!t) -> !t
  %1 = apcc.map sub %x, %mean : (!t, !t) -> !t
  %y = apcc.by_mode %0 or %1 : (!t, !t) -> !t
  %next = apcc.map add %mean, %x : (!t, !t) -> !t
  apcc.output "y" %y : !t
  apcc.assign %mean = %next : !t
}
