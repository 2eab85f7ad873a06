// What a task of a timeline does. A passage is neither a wait nor a collective.
#ifndef APCC_COMPILER_ESTIMATE_TASK_KINDS_H_
#define APCC_COMPILER_ESTIMATE_TASK_KINDS_H_

#include <variant>

#include "ir/plan/timeline.h"

namespace apcc {

inline bool IsWait(const plan::Task& task) {
  return task.passage == nullptr && std::holds_alternative<plan::Wait>(task.instruction->operation);
}

inline bool IsCollective(const plan::Task& task) {
  return task.passage == nullptr &&
         std::holds_alternative<plan::Collective>(task.instruction->operation);
}

}  // namespace apcc

#endif  // APCC_COMPILER_ESTIMATE_TASK_KINDS_H_
