// One call that moves data: which bytes it gives to each rank, and what it makes of theirs.
#ifndef APCC_TESTS_CUDA_DOUBLES_NCCL_OPERATION_H_
#define APCC_TESTS_CUDA_DOUBLES_NCCL_OPERATION_H_

#include <nccl.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace apcc::doubles::nccl {

struct Operation {
  enum class Kind : uint8_t {
    kAllReduce,
    kReduceScatter,
    kReduce,
    kAllGather,
    kBroadcast,
    kSend,
    kReceive,
  };

  Kind kind = Kind::kAllReduce;
  const void* send_buffer = nullptr;
  void* receive_buffer = nullptr;
  size_t count = 0;
  ncclDataType_t type = ncclFloat32;
  ncclRedOp_t reduction = ncclSum;
  // Or the peer.
  int root = 0;
  // The caller's, in its communicator.
  int rank = 0;
  int ranks = 0;

  bool IsCollective() const { return kind != Kind::kSend && kind != Kind::kReceive; }
  // All that the ranks must agree on, as in "a reduce of 4 f32 by sum at root 1".
  std::string Signature() const;
  // A violation if an argument is one that NCCL refuses, or whose result it leaves undefined.
  void Check() const;

  // All that this rank reads and writes.
  std::string_view Input() const;
  std::span<char> Output() const;
  // The part of the input that `peer` needs, and how many bytes this rank needs of that of `peer`.
  std::string_view PartFor(int peer) const;
  size_t BytesFrom(int peer) const;
  // Writes a collective's output, given what it needs of each rank.
  void Finish(std::span<const std::string_view> parts) const;
};

bool Overlap(std::span<const char> a, std::span<const char> b);

}  // namespace apcc::doubles::nccl

#endif  // APCC_TESTS_CUDA_DOUBLES_NCCL_OPERATION_H_
