#include "passes/stages/chain.h"

#include <algorithm>

namespace apcc::stages {
namespace {

struct Read {
  const Link* link;
  // The layer that read it before, or made it.
  int previous;
};

}  // namespace

StageCosts::StageCosts(const Chain& chain) : by_end_(chain.layers.size() + 1) {
  const int count = static_cast<int>(chain.layers.size());
  std::vector<std::vector<Read>> reads(count);
  std::vector<int64_t> send_times(count);
  for (const Link& link : chain.links) {
    if (!link.readers.empty()) send_times[link.from] += link.time;
    int previous = link.from;
    for (const int reader : link.readers) {
      reads[reader].push_back({&link, previous});
      previous = reader;
    }
  }
  for (int end = 1; end <= count; ++end) by_end_[end].resize(end);

  for (int begin = 0; begin < count; ++begin) {
    Layer sum;
    int64_t receiving = 0;
    int64_t sending = 0;
    for (int last = begin; last < count; ++last) {
      const Layer& layer = chain.layers[last];
      sum.time += layer.time;
      sum.lasting_bytes += layer.lasting_bytes;
      sum.kept_bytes += layer.kept_bytes;
      sum.passing_bytes = std::max(sum.passing_bytes, layer.passing_bytes);
      sending += send_times[last];
      for (const auto [link, previous] : reads[last]) {
        if (link->from >= begin && link->readers.back() == last) sending -= link->time;
        if (previous >= begin) continue;
        receiving += link->time;
        sum.lasting_bytes += link->lasting_bytes;
        sum.kept_bytes += link->kept_bytes;
      }
      const int64_t transfers = std::max(receiving, sending);
      by_end_[last + 1][begin] = {sum.time + transfers, transfers,
                                  sum.lasting_bytes + sum.passing_bytes, sum.kept_bytes};
    }
  }
}

}  // namespace apcc::stages
