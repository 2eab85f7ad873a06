// One rank: its program, and what runs it.
#ifndef APCC_RUNTIME_RANK_H_
#define APCC_RUNTIME_RANK_H_

#include <memory>

#include "ir/plan/rank_program.h"
#include "runtime/backend.h"
#include "runtime/custom_preparer.h"
#include "runtime/transport/transport.h"

namespace apcc::runtime {

struct Rank {
  plan::RankProgram program;
  std::unique_ptr<Backend> backend;
  std::unique_ptr<Transport> transport;
  CustomPreparer prepare_custom;
};

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_RANK_H_
