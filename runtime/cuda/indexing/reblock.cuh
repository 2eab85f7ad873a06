// Kernels that visit each place of S::Boxes.
#pragma once

#include "runtime/cuda/indexing/boxes.cuh"

namespace indexing {

template <typename S, typename Unit>
void Reblock(const Unit* __restrict__ from, Unit* __restrict__ to) {
  using Boxes = typename S::Boxes;
  ForEachItem(
      Boxes::kPlaces,
      [&](u64 item) {
        const Place place = PlaceOfNumber<Boxes>(item);
        return from[S::kPacks ? place.spread : place.packed];
      },
      [&](u64 item, Unit unit) {
        const Place place = PlaceOfNumber<Boxes>(item);
        to[S::kPacks ? place.packed : place.spread] = unit;
      });
}

template <typename S, typename T>
void Iota(T* out, u64 first) {
  using Boxes = typename S::Boxes;
  ForEachItem(
      Boxes::kPlaces, [](u64 item) { return PlaceOfNumber<Boxes>(item); },
      [&](u64, Place place) {
        if constexpr (kSame<T, bf16>) {
          // f32 keeps 24 bits. Rounding to odd there keeps the second rounding right.
          u64 kept = first + place.spread;
          u64 scale = 1;
          for (; kept >> 24 != 0; scale *= 2) kept = kept >> 1 | (kept & 1);
          out[place.packed] = Narrow<T>(f32(kept * scale));
        } else {
          out[place.packed] = Narrow<T>(Wide<T>(first + place.spread));
        }
      });
}

}  // namespace indexing
