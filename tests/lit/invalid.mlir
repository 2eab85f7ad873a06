// RUN: apcc-opt %s -split-input-file -verify-diagnostics

#m = #apcc.mesh<"m", "a=2">
// expected-error @below {{axis a is used twice}}
#twice = #apcc.sharding<#m, "[4{a}, 4{a}]">

// -----

#m = #apcc.mesh<"m", "a=2">
apcc.program {
  // expected-error @below {{with a sharding of that shape}}
  %0 = apcc.input "x" : tensor<6xf32, #apcc.sharding<#m, "[4{a}]">>
}

// -----

apcc.program {
  %0 = apcc.input "x" : tensor<2x3xf32>
  // expected-error @below {{needs each label in two terms, at one size}}
  %1 = apcc.einsum "mk,kn->mn" %0, %0 : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
}

// -----

apcc.program {
  %0 = apcc.input "x" : tensor<2xi32>
  // expected-error @below {{element types that do not suit its function}}
  %1 = apcc.map exp %0 : (tensor<2xi32>) -> tensor<2xi32>
}

// -----

apcc.program {
  %0 = apcc.input "x" : tensor<4xf32>
  // expected-error @below {{must lie within the input}}
  %1 = apcc.slice %0 dim 0 from 3 : (tensor<4xf32>) -> tensor<2xf32>
}
