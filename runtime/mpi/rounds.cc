#include "runtime/mpi/rounds.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "support/rounding.h"

namespace apcc::mpi {
namespace {

constexpr int64_t kScratchAlignment = 64;

// One for each rank of the group, in its order.
using Blocks = std::vector<Message>;

class Planner {
 public:
  Planner(const plan::Instruction& instruction, int64_t rank, const RoundLimits& limits)
      : instruction_(instruction),
        collective_(std::get<plan::Collective>(instruction.operation)),
        group_(collective_.group),
        rank_(rank),
        self_(std::ranges::find(group_, rank) - group_.begin()),
        limits_(limits) {}

  Rounds Plan() && {
    if (IsExchange(collective_.kind)) {
      Exchange(collective_.moves.front());
    } else {
      for (int move = 0; move < std::ssize(collective_.moves); ++move) PlanMove(move);
    }
    Close();
    return std::move(result_);
  }

 private:
  void PlanMove(int move) {
    switch (collective_.kind) {
      case proto::ALL_REDUCE:
        return Reduce(move, Shares(move), /*to_all=*/true);
      case proto::REDUCE_SCATTER:
        return Reduce(move, collective_.moves[move].sends, /*to_all=*/false);
      case proto::ALL_GATHER:
        return AllGather(move, collective_.moves[move].receives);
      default:
        return Broadcast(move, Shares(move));
    }
  }

  void Exchange(const plan::Collective::Move& move) {
    for (const Message& send : move.sends) {
      if (send.peer != rank_) Add(first_.sends, send, Input(0, send.offset), Width(0));
    }
    for (const Message& receive : move.receives) {
      if (receive.peer != rank_) {
        Add(first_.receives, receive, Output(0, receive.offset), Width(0));
        continue;
      }
      const Message& kept = *std::ranges::find(move.sends, rank_, &Message::peer);
      first_.combinations.push_back(
          {Type(0), {Input(0, kept.offset)}, Output(0, receive.offset), receive.count});
    }
  }

  // Every rank must cut the blocks alike, so the rounds follow the largest.
  void Reduce(int move, const Blocks& blocks, bool to_all) {
    const int64_t largest = std::ranges::max(blocks, {}, &Message::count).count;
    const int64_t size = std::ssize(group_);
    const int64_t most = std::max<int64_t>(limits_.scratch_bytes / size / Width(move), 1);
    for (int64_t done = 0; done < largest; done += most) {
      const int64_t bytes = std::min(most, largest - done) * Width(move) * size;
      if (reserved_ + bytes > limits_.scratch_bytes) Close();
      reserved_ += bytes;
      Blocks pieces = blocks;
      for (Message& piece : pieces) {
        piece.offset += done;
        piece.count = std::clamp<int64_t>(piece.count - done, 0, most);
      }
      ReduceOwnPiece(move, pieces, Output(move, to_all ? pieces[self_].offset : done));
      if (to_all) Spread(second_, move, pieces, Output(move, pieces[self_].offset), 0);
    }
  }

  void ReduceOwnPiece(int move, const Blocks& pieces, Place destination) {
    const Message& own = pieces[self_];
    Combination sum{Type(move), {}, destination, own.count};
    for (const Message& piece : pieces) {
      if (piece.peer == rank_) {
        sum.sources.push_back(Input(move, own.offset));
        continue;
      }
      Add(first_.sends, piece, Input(move, piece.offset), Width(move));
      sum.sources.push_back(TakeScratch(own.count * Width(move)));
      Add(first_.receives, {piece.peer, 0, own.count}, sum.sources.back(), Width(move));
    }
    if (own.count > 0) first_.combinations.push_back(std::move(sum));
  }

  void AllGather(int move, const Blocks& blocks) {
    Spread(first_, move, blocks, Input(move, 0), 0);
    const Message& own = blocks[self_];
    first_.combinations.push_back(
        {Type(move), {Input(move, 0)}, Output(move, own.offset), own.count});
  }

  // The root sends each byte only about twice: it deals the shares out, and their owners spread
  // them.
  void Broadcast(int move, const Blocks& shares) {
    const Message& own = shares[self_];
    if (self_ == 0) {
      for (const Message& share : absl::MakeConstSpan(shares).subspan(1)) {
        Add(first_.sends, share, Output(move, share.offset), Width(move));
      }
    } else {
      Add(first_.receives, {group_.front(), 0, own.count}, Output(move, own.offset), Width(move));
    }
    Spread(second_, move, shares, Output(move, own.offset), 1);
  }

  // Each rank gives its block to the others, from the group's `first_receiver` on.
  void Spread(Round& round, int move, const Blocks& blocks, Place own, size_t first_receiver) {
    for (size_t member = 0; member < blocks.size(); ++member) {
      if (member == self_) continue;
      const Message& block = blocks[member];
      if (member >= first_receiver) {
        Add(round.sends, {block.peer, 0, blocks[self_].count}, own, Width(move));
      }
      if (self_ >= first_receiver) {
        Add(round.receives, block, Output(move, block.offset), Width(move));
      }
    }
  }

  Blocks Shares(int move) const {
    const int64_t count = ElementCount(instruction_.outputs[move].shape);
    const int64_t size = std::ssize(group_);
    const int64_t grain = std::max<int64_t>(limits_.grain_bytes / Width(move), 1);
    const int64_t each = DivideUp(DivideUp(count, grain), size) * grain;
    Blocks shares;
    for (int64_t member = 0; member < size; ++member) {
      // Rotating the shares spreads a bucket's small tensors over the ranks.
      const int64_t first = std::min(count, (member + move) % size * each);
      shares.push_back({group_[member], first, std::min(each, count - first)});
    }
    return shares;
  }

  void Add(std::vector<Transfer>& transfers, const Message& message, Place place,
           int64_t width) const {
    for (int64_t left = message.count * width; left > 0; left -= limits_.message_bytes) {
      transfers.push_back({message.peer, place, std::min(left, limits_.message_bytes)});
      place.byte += limits_.message_bytes;
    }
  }

  Place TakeScratch(int64_t bytes) {
    const Place place{.byte = scratch_used_};
    scratch_used_ += RoundUp(bytes, kScratchAlignment);
    result_.scratch_bytes = std::max(result_.scratch_bytes, scratch_used_);
    return place;
  }

  void Close() {
    for (Round* round : {&first_, &second_}) {
      if (round->receives.empty() && round->sends.empty() && round->combinations.empty()) continue;
      result_.rounds.push_back(std::exchange(*round, {}));
    }
    reserved_ = scratch_used_ = 0;
  }

  ElementType Type(int move) const {
    return (instruction_.outputs.empty() ? instruction_.inputs : instruction_.outputs)[move].type;
  }
  int64_t Width(int move) const { return ByteWidth(Type(move)); }
  Place Input(int move, int64_t element) const {
    return {Place::Kind::kInput, move, element * Width(move)};
  }
  Place Output(int move, int64_t element) const {
    return {Place::Kind::kOutput, move, element * Width(move)};
  }

  const plan::Instruction& instruction_;
  const plan::Collective& collective_;
  const std::vector<int64_t>& group_;
  const int64_t rank_;
  const size_t self_;
  const RoundLimits limits_;

  Rounds result_;
  // Being filled. The second passes on what the first has brought.
  Round first_;
  Round second_;
  // What the rank with the largest pieces would need for them, and what this one does.
  int64_t reserved_ = 0;
  int64_t scratch_used_ = 0;
};

}  // namespace

Rounds PlanRounds(const plan::Instruction& instruction, int64_t rank, const RoundLimits& limits) {
  return Planner(instruction, rank, limits).Plan();
}

}  // namespace apcc::mpi
