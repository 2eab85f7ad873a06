#include <algorithm>

#include "compiler/calibrate/cpu.h"
#include "compiler/calibrate/fused_probes.h"
#include "compiler/calibrate/kernel_probes.h"

namespace apcc::calibration {
namespace {

constexpr int64_t kK = 1024;
constexpr int64_t kM = kK * kK;
// Of all ranks of a host together.
constexpr int64_t kStretchBytes = 96 * kM;
// Larger probes would take too much memory.
constexpr int kMostScale = 8;

void AddTraffic(int64_t scale, ProbeBuilder& probes) {
  for (const int64_t elements : {int64_t{16}, kK, 16 * kK, 128 * kK, 512 * kK, 2 * kM}) {
    AddSum(1, scale * elements, probes);
    AddSum(3, scale * elements / 2, probes);
    AddUpdate(3, scale * elements / 2, probes);
  }
  AddSum(0, scale * 2 * kM, probes);
  AddUpdate(1, scale * 2 * kM, probes);
  AddSum(2, scale * kM, probes, proto::BF16);
  for (const int64_t width : {16, 512}) AddSplit(scale * 512 * kK / width, width, probes);
  AddLookups(32 * kK, 16, scale * 8 * kK, probes);
  AddLookups(4 * kK, 256, scale * 2 * kK, probes);
  AddLookups(kK, 1, scale * 16 * kK, probes);
}

void AddExpressions(int64_t scale, ProbeBuilder& probes) {
  const int64_t elements = scale * 512 * kK;
  for (const Chain& chain :
       {Chain{proto::MUL, 2, 6}, Chain{proto::ADD, 2, 24}, Chain{proto::DIV, 2, 4},
        Chain{proto::SQRT, 1, 4}, Chain{proto::EXP, 1, 2}, Chain{proto::SIGMOID, 1, 3},
        Chain{proto::TANH, 1, 3}, Chain{proto::ERF, 1, 3}, Chain{proto::ADD, 2, 6, proto::BF16},
        Chain{proto::SIGN, 1, 2}}) {
    AddChain(chain, elements, probes);
  }
  AddChain({proto::SIN}, elements / 8, probes);
  AddDropout(elements / 512, 512, probes);
  for (const int64_t width : {32, 256, 2048}) {
    AddNormalization(elements / width, width, probes);
    AddScaling(elements / width, width, probes);
    AddColumnSums(elements / width, width, probes);
  }
  for (const int64_t width : {128, 768}) AddTransposition(elements / width, width, probes);
}

void AddProducts(int64_t scale, ProbeBuilder& probes) {
  for (Product product :
       {Product{768, 640, 896}, Product{512, 512, 1536}, Product{256, 1024, 1024},
        Product{1024, 256, 768}, Product{1024, 384, 384}, Product{2048, 128, 512},
        Product{4096, 64, 64}, Product{4096, 256, 10}, Product{64, 1536, 1280},
        Product{8, 1024, 2048}, Product{512, 512, 768, 1, proto::BF16},
        Product{1024, 192, 320, 1, proto::BF16}, Product{32, 1024, 1024, 1, proto::BF16}}) {
    (product.m >= 256 ? product.m : product.n) *= scale;
    AddLinearLayer(product, probes);
  }
  AddLinearLayer({128, 64, 128, scale * 32}, probes);
  AddLinearLayer({16, 16, 16, scale * 512}, probes);
}

void AddAttentions(int64_t scale, ProbeBuilder& probes) {
  for (const Heads& heads : {Heads{2 * scale, 6, 128, 64, true}, Heads{scale, 4, 512, 64, true},
                             Heads{scale, 8, 256, 32, false}, Heads{8 * scale, 4, 48, 32, false},
                             Heads{scale, 2, 256, 128, false}}) {
    AddAttention(heads, probes);
  }
}

void AddWindows(int64_t scale, ProbeBuilder& probes) {
  for (const Images& images :
       {Images{2 * scale, 3, 32, 64}, Images{4 * scale, 32, 32, 32}, Images{2 * scale, 64, 96, 28},
        Images{8 * scale, 128, 128, 8}, Images{2 * scale, 32, 64, 48, 3, 2},
        Images{16 * scale, 6, 16, 14, 5}, Images{4 * scale, 192, 64, 14, 1},
        Images{2 * scale, 1, 1, 32, 3, 1, 64}}) {
    AddConvolution(images, probes);
  }
  AddPools({.batch = 4 * scale, .in = 32, .side = 32, .filter = 2, .stride = 2}, probes);
  AddPools({.batch = scale, .in = 16, .side = 112, .filter = 3, .stride = 2}, probes);
}

}  // namespace

Probes CpuProbes(int64_t rank, int64_t ranks_per_host, int threads) {
  ProbeBuilder probes(kStretchBytes / ranks_per_host);
  for (const auto add : {AddTraffic, AddExpressions, AddProducts, AddAttentions, AddWindows}) {
    add(std::min(threads, kMostScale), probes);
  }
  return std::move(probes).Finish(rank);
}

}  // namespace apcc::calibration
