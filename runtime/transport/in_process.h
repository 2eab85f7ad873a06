// Collectives between ranks that are threads of one process. They work straight on each other's
// memory, so nothing is buffered, not even a send. Reductions go in the group's order.
#ifndef APCC_RUNTIME_TRANSPORT_IN_PROCESS_H_
#define APCC_RUNTIME_TRANSPORT_IN_PROCESS_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/transport/transport.h"

namespace apcc::runtime {

// Element r is rank r's. Aborting one aborts all. An aborted task's operands and memory must last
// until its peers' tasks have returned too.
std::vector<std::unique_ptr<Transport>> CreateInProcessTransports(int64_t ranks);

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_TRANSPORT_IN_PROCESS_H_
