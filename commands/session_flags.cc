#include "commands/session_flags.h"

#include "absl/time/time.h"
#include "commands/data_flags.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc::cli {
namespace {

constexpr int kMaxThreads = 1024;

}  // namespace

FlagGroup SessionFlags::DeclareMachine() {
  return {
      "RUNTIME",
      {TextFlag({"--backend", "NAME", "Where to run: cpu or cuda. Default: cpu"}, backend_),
       SwitchFlag({"--no-cuda-graph", "", "Launch each kernel by itself, not a graph per step"},
                  no_cuda_graph_),
       IntegerFlag({"--threads", "N", "Threads per rank. Default: the cores, shared among ranks"},
                   threads_, 1, kMaxThreads),
       NumberFlag({"--timeout", "SECONDS",
                   "Fail once no rank has made progress for this long. Default: 600"},
                  timeout_seconds_)}};
}

FlagGroup SessionFlags::Declare() {
  FlagGroup group = DeclareMachine();
  group.flags.insert(
      group.flags.end(),
      {PathsFlag({"--weights", "PATH",
                  "A safetensors file or a Hugging Face folder to start from, instead of the "
                  "model's; repeatable, and later ones win"},
                 weights_paths_),
       RepeatedFlag(
           {"--rename-weights", "FROM=TO",
            "Turn names in --weights into the model's, as in 'transformer.*=model.*'; repeatable"},
           renamings_),
       IntegerFlag({"--seed", "N", "For initial weights, dropout and shuffling. Default: 0"}, seed_,
                   0)});
  return group;
}

absl::Status SessionFlags::Apply(runtime::SessionOptions& options) const {
  if (backend_ != "cpu" && backend_ != "cuda") {
    return Invalid("apcc has no ", Quoted(backend_), " back end; use --backend cpu or cuda");
  }
  options.backend = backend_ == "cuda" ? runtime::BackendKind::kCuda : runtime::BackendKind::kCpu;
  if (no_cuda_graph_ && backend_ != "cuda") {
    return Invalid("--no-cuda-graph needs --backend cuda");
  }
  options.cuda.graphs = !no_cuda_graph_;
  if (timeout_seconds_) {
    if (*timeout_seconds_ <= 0) {
      return Invalid("--timeout must be a positive number of seconds");
    }
    options.timeout = absl::Seconds(*timeout_seconds_);
  }
  if (threads_) options.threads = static_cast<int>(*threads_);
  if (seed_) options.seed = *seed_;
  if (!weights_paths_.empty()) {
    options.weights_path = weights_paths_.front();
    options.later_weights_paths.assign(weights_paths_.begin() + 1, weights_paths_.end());
  }
  options.weight_renamings = renamings_;
  return runtime::CheckBackend(options.backend);
}

}  // namespace apcc::cli
