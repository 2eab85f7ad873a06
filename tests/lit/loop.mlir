// RUN: apcc-opt %s -apcc-loop | FileCheck %s --check-prefix=LOOP
// RUN: apcc-opt %s -apcc-loop -apcc-reshard -apcc-outline -apcc-split-stages -apcc-insert-syncs | FileCheck %s

#a = #apcc.mesh<"a", "x=1">
#b = #apcc.mesh<"b", "x=1", [1]>
!index = tensor<i64, #apcc.sharding<#a, "[]">>
!stacked = tensor<4x8xf32, #apcc.sharding<#a, "[4, 8]">>
!here = tensor<8xf32, #apcc.sharding<#a, "[8]">>
!there = tensor<8xf32, #apcc.sharding<#b, "[8]">>

// A weight crosses once, before the loop. What follows the total comes after it.
// LOOP: apcc.section prologue
// LOOP: %[[W:.*]] = apcc.reshard
// LOOP: %[[SUM:.*]] = apcc.accumulator
// LOOP-NEXT: apcc.section forward
// LOOP: %[[TERM:.*]] = apcc.map mul %{{.*}}, %[[W]]
// LOOP-NEXT: %[[NEXT:.*]] = apcc.map add %[[SUM]], %[[TERM]]
// LOOP-NEXT: %[[LAST:.*]] = apcc.carry %[[SUM]] = %[[NEXT]]
// LOOP-NEXT: apcc.section reduction
// LOOP-NEXT: apcc.map neg %[[LAST]]

// The sender fills one copy while the other travels, and waits for the send two micro-batches back.
// CHECK: apcc.section forward
// CHECK-NEXT: apcc.wait [[SENT:[0-9]+]] {lag = 2
// CHECK: apcc.gather {{.*}}apcc.signal = [[MADE:[0-9]+]] : i64, apcc.slots = array<i64: 2>
// CHECK-NEXT: apcc.section transfer
// CHECK-NEXT: apcc.wait [[MADE]] {apcc.stream = 3
// CHECK-NEXT: apcc.collective send_recv({{.*}}apcc.signal = [[SENT]] : i64, apcc.stream = 3
// CHECK-NEXT: apcc.section update
apcc.program on [#a, #b] attributes {apcc.microbatches = 4} {
  %x = apcc.input "x" : !stacked
  %w = apcc.state parameter "w" : !here
  %j = apcc.microbatch : !index
  %rows = apcc.gather %x[%j] axis 0 batch 0 : (!stacked, !index) -> !here
  %sent = apcc.reshard %rows : !here -> !there
  %far = apcc.reshard %w : !here -> !there
  %term = apcc.map mul %sent, %far : (!there, !there) -> !there
  %total = apcc.total sum %term of 4 : (!there) -> !there
  %y = apcc.map neg %total : (!there) -> !there
  apcc.output "y" %y : !there
}
