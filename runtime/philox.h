// Philox4x32-10, the counter-based generator of Salmon et al., "Parallel random numbers: as easy as
// 1, 2, 3" (2011). Any word of its sequence can be had without those before it.
#ifndef APCC_RUNTIME_PHILOX_H_
#define APCC_RUNTIME_PHILOX_H_

#include <array>
#include <cstdint>

namespace apcc::runtime {

// The counter is (index, sequence), low words first.
constexpr std::array<uint32_t, 4> Philox(uint64_t key, uint64_t sequence, uint64_t index) {
  const auto low = [](uint64_t value) { return static_cast<uint32_t>(value); };
  const auto high = [](uint64_t value) { return static_cast<uint32_t>(value >> 32); };
  std::array<uint32_t, 4> words = {low(index), high(index), low(sequence), high(sequence)};
  uint32_t key_low = low(key);
  uint32_t key_high = high(key);
  for (int round = 0; round < 10; ++round) {
    const uint64_t a = uint64_t{0xd2511f53} * words[0];
    const uint64_t b = uint64_t{0xcd9e8d57} * words[2];
    words = {high(b) ^ words[1] ^ key_low, low(b), high(a) ^ words[3] ^ key_high, low(a)};
    key_low += 0x9e3779b9;
    key_high += 0xbb67ae85;
  }
  return words;
}

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_PHILOX_H_
