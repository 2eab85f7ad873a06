// Counts allocations, by replacing operator new in the test that links this.
#ifndef APCC_RUNTIME_TESTING_ALLOCATIONS_H_
#define APCC_RUNTIME_TESTING_ALLOCATIONS_H_

#include <cstdint>

namespace apcc::runtime {

// On all threads, since the program started.
int64_t AllocationCount();

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_TESTING_ALLOCATIONS_H_
