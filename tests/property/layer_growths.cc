// Random layers: windows, batch norm, random numbers, attention, experts and losses.
#include <limits>
#include <numeric>

#include "tests/property/draft.h"

namespace apcc {
namespace {

// With leading dimensions added or merged.
Named WithRank(Draft& d, const Named& x, int64_t rank) {
  Shape shape = x.shape;
  while (std::ssize(shape) < rank) shape.insert(shape.begin() + d.FirstFreeDim(), 1);
  for (; std::ssize(shape) > rank; shape.erase(shape.begin())) shape[1] *= shape[0];
  return shape == x.shape ? x : d.Reshape(x, shape);
}

// Some are padded by an operator of their own, as TensorFlow's "same" convolutions are.
Named Image(Draft& d, Choices& c, const Named& x) {
  Named image = x.rank() < 3 ? WithRank(d, x, 3) : x;
  if (!c.OneIn(4)) return image;
  Shape pads(2 * image.rank());
  Shape shape = image.shape;
  for (int64_t a = 2; a < image.rank(); ++a) {
    for (const int64_t side : {a, a + image.rank()}) shape[a] += pads[side] = c.Below(3);
  }
  return d.Op("Pad", {image, d.Ints(pads)}, shape);
}

struct Windows {
  std::vector<int64_t> size, strides, dilations, pads;
  Shape result;

  Draft::Attributes Attributes() const {
    return {{"kernel_shape", size}, {"strides", strides}, {"dilations", dilations}, {"pads", pads}};
  }
};

// Every window has a tap in the image, unless it is a convolution's.
Windows RandomWindows(Choices& c, const Named& image, bool convolves, bool transposed) {
  Windows w{.pads = std::vector<int64_t>(2 * (image.rank() - 2)), .result = image.shape};
  for (int64_t a = 0; a < image.rank() - 2; ++a) {
    const int64_t length = image.shape[a + 2];
    const int64_t stride = w.strides.emplace_back(1 + c.Below(3));
    const int64_t dilation = w.dilations.emplace_back(length > 2 && c.OneIn(4) ? 2 : 1);
    const int64_t size =
        w.size.emplace_back(1 + c.Below(std::min<int64_t>(4, (length - 1) / dilation + 1)));
    const int64_t reach = (size - 1) * dilation + 1;
    int64_t padding = 0;
    for (const int64_t side : {a, a + image.rank() - 2}) {
      padding += w.pads[side] = c.Below(convolves && !transposed ? reach + 1 : size / 2 + 1);
    }
    w.result[a + 2] = transposed ? (length - 1) * stride + reach - padding
                                 : (length + padding - reach) / stride + 1;
  }
  return w;
}

Named Convolve(Draft& d, Choices& c, const Named& x) {
  const Named image = Image(d, c, x);
  const bool transposed = c.OneIn(3);
  Windows w = RandomWindows(c, image, /*convolves=*/true, transposed);
  const int64_t groups = std::gcd(image.shape[1], c.OneOf<int64_t>({1, 1, 2, 3, 12}));
  const int64_t out = 1 + c.Below(3);
  w.result[1] = groups * out;
  Shape filter =
      transposed ? Shape{image.shape[1], out} : Shape{w.result[1], image.shape[1] / groups};
  filter.insert(filter.end(), w.size.begin(), w.size.end());
  Draft::Attributes attributes = w.Attributes();
  attributes.emplace_back("group", groups);
  return d.Op(transposed ? "ConvTranspose" : "Conv",
              {image, d.Parameter(filter), d.Parameter({w.result[1]})}, w.result, attributes);
}

Named Pool(Draft& d, Choices& c, const Named& x) {
  const Named image = Image(d, c, x);
  const Windows w = RandomWindows(c, image, /*convolves=*/false, /*transposed=*/false);
  if (c.OneIn(2)) return d.Op("MaxPool", {d.Untied(image)}, w.result, w.Attributes());
  Draft::Attributes attributes = w.Attributes();
  attributes.emplace_back("count_include_pad", c.Below(2));
  return d.Op("AveragePool", {image}, w.result, attributes);
}

Named Resize(Draft& d, Choices& c, const Named& x) {
  const Named image = Image(d, c, x);
  Shape shape = image.shape;
  for (int64_t a = 2; a < image.rank(); ++a) shape[a] = c.OneIn(3) ? c.Size() : 2 * shape[a];
  return d.Op("Resize", {image, {}, {}, d.Ints(shape)}, shape,
              {{"mode", c.OneOf({"nearest", "linear"})}});
}

Named BatchNorm(Draft& d, Choices& c, const Named& x) {
  const Named image = Image(d, c, x);
  const Shape channels = {image.shape[1]};
  const std::vector<Named> inputs = {image, d.Parameter(channels), d.Parameter(channels),
                                     d.Buffer(channels), d.Buffer(channels)};
  if (c.OneIn(3) || d.apart) return d.Op("BatchNormalization", inputs, image.shape);
  const std::vector<Named> outputs =
      d.MultiOp("BatchNormalization", inputs, {image.shape, channels, channels},
                {{"training_mode", 1}, {"epsilon", 0.5}});
  d.updates.end()[-2].second = outputs[1].name;
  d.updates.end()[-1].second = outputs[2].name;
  return outputs[0];
}

// The gradient reads the buffer as it was before its update.
Named MovingAverage(Draft& d, Choices&, const Named& x) {
  const Named average = d.Buffer(d.Shared(x.shape));
  Named sample = d.Unary("Cos", x);
  if (d.apart) sample = d.Op("ReduceMean", {sample, d.Ints({0})}, average.shape);
  d.updates.back().second = d.Op("Mean", {average, sample}, average.shape).name;
  return d.Op("Mul", {x, average}, x.shape);
}

Named Dropout(Draft& d, const Named& x) {
  return d.Op("Dropout", {x, {d.b.Scalar(0.25)}, {d.b.Constant(IntLiteral({}, {1}, proto::BOOL))}},
              x.shape);
}

Named Noise(Draft& d, Choices& c, const Named& x) {
  if (!c.OneIn(3)) return Dropout(d, x);
  return d.Op("Mul", {x, d.Unary(c.OneOf({"RandomUniformLike", "RandomNormalLike"}), x)}, x.shape);
}

// Causal, windowed, padded or packed, in [batch, 1, queries, keys] or part of that shape. It may
// hide whole rows.
Named Visibility(Draft& d, Choices& c, const Shape& scores) {
  const int64_t queries = scores[2];
  const int64_t keys = scores[3];
  auto position = [&](const Shape& shape) {
    auto number = [&](int64_t n) { return Named{d.b.Constant(IntLiteral({}, {n}))}; };
    const int64_t count = ElementCount(shape);
    return d.Reshape(d.Op("Range", {number(0), number(count), number(1)}, {count}), shape);
  };
  // Depending on a parameter keeps the mask from being folded.
  auto number = [&](const Shape& shape) {
    return d.Op("Cast", {d.RepeatedParameter(shape)}, shape, {{"to", 7}});
  };
  const Shape all = {scores[0], 1, queries, keys};
  const Named query = d.Op("Add", {position({queries, 1}), number({1})}, {queries, 1});
  Named causal = d.Op("LessOrEqual", {position({keys}), query}, {queries, keys});
  switch (c.Below(5)) {
    case 1: {
      const Named distance = d.Op("Sub", {query, position({keys})}, causal.shape);
      const Named close = d.Op("Less", {distance, d.Ints({3})}, causal.shape);
      return d.Op("And", {causal, close}, causal.shape);
    }
    case 2: {
      const Shape padding = {scores[0], 1, 1, keys};
      return d.Op("And",
                  {causal, d.Op("Less", {d.RepeatedParameter(padding), d.Scalar(0.3)}, padding)},
                  all);
    }
    case 3: {
      const Named same =
          d.Op("Equal", {number({scores[0], 1, queries, 1}), number({scores[0], 1, 1, keys})}, all);
      return d.Op(c.OneOf({"And", "Or"}), {causal, same}, all);
    }
    case 4:
      return d.Unary("Not", causal);
    default:
      return causal;
  }
}

Named Weights(Draft& d, Choices& c, Named scores) {
  const Shape shape = scores.shape;
  if (c.OneIn(3)) {
    Shape bias = shape;
    for (int64_t& size : bias) size = c.OneIn(2) ? 1 : size;
    scores = d.Op("Add", {scores, d.Parameter(d.Shared(bias))}, shape);
  }
  const bool infinite = c.OneIn(2);
  const Named hidden = d.Scalar(infinite ? -std::numeric_limits<double>::infinity() : -1e300);
  if (!c.OneIn(5)) {
    const Named visible = Visibility(d, c, shape);
    scores =
        c.OneIn(2)
            ? d.Op("Where", {visible, scores, hidden}, shape)
            : d.Op("Add", {scores, d.Op("Where", {visible, d.Scalar(0), hidden}, visible.shape)},
                   shape);
  }
  Named weights = d.Unary("Softmax", scores);
  if (infinite) weights = d.Op("Where", {d.Unary("IsNaN", weights), d.Scalar(0), weights}, shape);
  return c.OneIn(3) ? Dropout(d, weights) : weights;
}

Named Attend(Draft& d, Choices& c, const Named& x) {
  const Named rows = WithRank(d, x, 3);
  const int64_t batch = rows.shape[0];
  const int64_t groups = 1 + c.Below(3);
  const int64_t heads = groups * (1 + c.Below(3));
  const Named context = c.OneIn(3) ? d.RepeatedParameter({batch, c.Size(), rows.shape[2]}) : rows;
  auto project = [&](const Named& input, int64_t count, int64_t width) {
    const int64_t length = input.shape[1];
    const Named flat = d.Op("MatMul", {input, d.Parameter({input.shape[2], count * width})},
                            {batch, length, count * width});
    return d.Transpose(d.Reshape(flat, {batch, length, count, width}), {0, 2, 1, 3});
  };
  const int64_t width = 2 + c.Below(3);
  const Named q = project(rows, heads, width);
  const Named k = project(context, groups, width);
  const Named v = project(context, groups, 2 + c.Below(2));
  const Shape scores = {batch, heads, q.shape[2], k.shape[2]};
  const Shape result = {batch, heads, q.shape[2], v.shape[3]};
  const size_t first_inner = d.values.size();
  const size_t first_matmul = d.matmuls.size();
  Named y;
  if (c.OneIn(4)) {
    y = d.Op("Attention", {q, k, v, Visibility(d, c, scores)}, result, {{"is_causal", c.Below(2)}});
  } else {
    auto repeat = [&](const Named& t) {
      const Shape each = {batch, groups, heads / groups, t.shape[2], t.shape[3]};
      const Named once = d.Reshape(t, {batch, groups, 1, t.shape[2], t.shape[3]});
      return d.Reshape(d.Op("Expand", {once, d.Ints(each)}, each),
                       {batch, heads, each[3], each[4]});
    };
    const Named products = d.Op("MatMul", {q, d.Transpose(repeat(k), {0, 1, 3, 2})}, scores);
    const Named weights = Weights(d, c, d.Op("Mul", {products, d.Scalar(0.3)}, scores));
    y = d.Op("MatMul", {weights, repeat(v)}, result);
  }
  // An annotation inside an attention keeps it from being fused, so most get none.
  if (!c.OneIn(6)) {
    for (size_t i = first_inner; i < d.values.size(); ++i) {
      if (d.values[i].name.starts_with('v')) d.values[i].name.clear();
    }
    d.matmuls.resize(first_matmul);
  }
  return c.OneIn(2) ? d.Transpose(y, {0, 2, 1, 3}) : y;
}

Named Experts(Draft& d, Choices& c, const Named& x) {
  const Named tokens = WithRank(d, x, 2);
  const int64_t count = tokens.shape[0];
  const int64_t in = tokens.shape[1];
  const int64_t out = c.Size();
  const int64_t experts = 1 + c.Below(5);
  const Named router =
      d.apart ? d.Untied(d.Op("MatMul", {tokens, d.Parameter({in, experts})}, {count, experts}))
              : d.Parameter({count, experts});
  const Named ids = d.Op("ArgMax", {router}, {count, 1}, {{"axis", 1}});
  const bool transposed = c.OneIn(2);
  const Shape matrix = transposed ? Shape{out, in} : Shape{in, out};
  const Named picked = d.Op("GatherND", {d.Parameter({experts, matrix[0], matrix[1]}), ids},
                            {count, matrix[0], matrix[1]});
  return transposed ? d.Op("MatMul", {picked, d.Reshape(tokens, {count, in, 1})}, {count, out, 1})
                    : d.Op("MatMul", {d.Reshape(tokens, {count, 1, in}), picked}, {count, 1, out});
}

Named CrossEntropy(Draft& d, Choices& c, const Named& x) {
  const Named logits = WithRank(d, x, 2);
  const Shape rows = {logits.shape[0]};
  const Named scores = d.apart ? d.Untied(logits) : d.Parameter(logits.shape);
  const Named labels = d.Op("ArgMax", {scores}, rows, {{"axis", 1}, {"keepdims", 0}});
  return d.Op(
      "SoftmaxCrossEntropyLoss", {logits, labels}, rows,
      {{"reduction", "none"}, {"ignore_index", 1}, {"label_smoothing", c.OneOf({0.0, 0.25})}});
}

}  // namespace

const std::vector<Growth>& LayerGrowths() {
  static const std::vector<Growth> kGrowths = {MovingAverage, Noise,  CrossEntropy, Convolve,
                                               Convolve,      Pool,   Resize,       BatchNorm,
                                               Experts,       Attend, Attend};
  return kGrowths;
}

}  // namespace apcc
