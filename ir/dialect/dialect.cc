// Registers the dialect, and prints and parses what the generated code cannot.
#include "absl/hash/hash.h"
#include "google/protobuf/descriptor.h"
#include "ir/dialect/ops.h"
#include "ir/layout/layout_text.h"
#include "llvm/ADT/TypeSwitch.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/OpImplementation.h"

// NOLINTBEGIN(readability-identifier-naming): the generated code chooses these names.
namespace apcc {

llvm::hash_code hash_value(const Mesh& mesh) { return absl::HashOf(mesh); }
llvm::hash_code hash_value(const Sharding& sharding) { return absl::HashOf(sharding); }

namespace {

mlir::ParseResult parseKeyword(mlir::OpAsmParser& parser, mlir::StringAttr& word) {
  llvm::StringRef text;
  if (parser.parseKeyword(&text)) return mlir::failure();
  word = parser.getBuilder().getStringAttr(text);
  return mlir::success();
}

void printKeyword(mlir::OpAsmPrinter& printer, Operation*, mlir::StringAttr word) {
  printer << word.getValue();
}

template <typename Enum>
mlir::ParseResult ParseEnum(mlir::OpAsmParser& parser, mlir::IntegerAttr& number) {
  llvm::StringRef text;
  if (parser.parseKeyword(&text)) return mlir::failure();
  const auto* value = google::protobuf::GetEnumDescriptor<Enum>()->FindValueByName(text.upper());
  if (value == nullptr) return parser.emitError(parser.getNameLoc(), "unknown kind ") << text;
  number = parser.getBuilder().getI32IntegerAttr(value->number());
  return mlir::success();
}

template <typename Enum>
void PrintEnum(mlir::OpAsmPrinter& printer, Operation*, mlir::IntegerAttr number) {
  const auto* value =
      google::protobuf::GetEnumDescriptor<Enum>()->FindValueByNumber(number.getInt());
  printer << llvm::StringRef(value->name()).lower();
}

constexpr auto parseFunction = ParseEnum<proto::ScalarFunction>;
constexpr auto printFunction = PrintEnum<proto::ScalarFunction>;
constexpr auto parseReduction = ParseEnum<proto::Reduction>;
constexpr auto printReduction = PrintEnum<proto::Reduction>;
constexpr auto parseWindow = ParseEnum<proto::WindowKind>;
constexpr auto printWindow = PrintEnum<proto::WindowKind>;
constexpr auto parseCollectiveKind = ParseEnum<proto::CollectiveKind>;
constexpr auto printCollectiveKind = PrintEnum<proto::CollectiveKind>;

}  // namespace
}  // namespace apcc
// NOLINTEND(readability-identifier-naming)

#include "ir/dialect/dialect.cc.inc"
#include "ir/dialect/interfaces.cc.inc"
#define GET_ATTRDEF_CLASSES
#include "ir/dialect/attributes.cc.inc"
#define GET_OP_CLASSES
#include "ir/dialect/ops.cc.inc"

namespace apcc {
namespace {

// Prints each mesh once, at the top, as #NAME.
struct MeshAliases : mlir::OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(mlir::Attribute attribute, llvm::raw_ostream& out) const override {
    const auto mesh = llvm::dyn_cast<MeshAttr>(attribute);
    if (!mesh) return AliasResult::NoAlias;
    out << mesh.getMesh().name();
    return AliasResult::FinalAlias;
  }
};

mlir::ParseResult ParseIntegers(mlir::AsmParser& parser, std::vector<int64_t>& numbers) {
  return parser.parseCommaSeparatedList(mlir::AsmParser::Delimiter::Square, [&] {
    return parser.parseInteger(numbers.emplace_back());
  });
}

template <typename Attr, typename T>
mlir::Attribute AttrOrError(mlir::AsmParser& parser, const absl::StatusOr<T>& value) {
  if (value.ok()) return Attr::get(parser.getContext(), *value);
  parser.emitError(parser.getNameLoc(), value.status().message());
  return {};
}

}  // namespace

void ApccDialect::initialize() {
  addAttributes<MeshAttr, ShardingAttr, AnnotationAttr, AttentionAttr, CustomAttr>();
  addOperations<
#define GET_OP_LIST
#include "ir/dialect/ops.cc.inc"
      >();
  addInterfaces<MeshAliases>();
}

mlir::Attribute MeshAttr::parse(mlir::AsmParser& parser, mlir::Type) {
  std::string name;
  std::string axes_text;
  if (parser.parseLess() || parser.parseString(&name) || parser.parseComma() ||
      parser.parseString(&axes_text)) {
    return {};
  }
  bool strided = false;
  int64_t first = 0;
  std::vector<int64_t> numbers;
  if (mlir::succeeded(parser.parseOptionalComma())) {
    strided = mlir::succeeded(parser.parseOptionalKeyword("from"));
    if (strided && (parser.parseInteger(first) || parser.parseKeyword("by"))) return {};
    if (ParseIntegers(parser, numbers)) return {};
  }
  if (parser.parseGreater()) return {};
  const absl::StatusOr<std::vector<Mesh::Axis>> axes = ParseMeshAxes(axes_text);
  if (!axes.ok()) return AttrOrError<MeshAttr, Mesh>(parser, axes.status());
  return AttrOrError<MeshAttr>(parser, strided ? Mesh::CreateStrided(name, *axes, first, numbers)
                                               : Mesh::Create(name, *axes, numbers));
}

void MeshAttr::print(mlir::AsmPrinter& printer) const {
  const Mesh& mesh = getMesh();
  printer << "<";
  printer.printString(mesh.name());
  printer << ", ";
  printer.printString(FormatMeshAxes(mesh));
  if (!llvm::equal(mesh.ranks(), llvm::seq(mesh.size()))) {
    printer << ", ";
    const auto& strides = mesh.strides();
    if (strides) printer << "from " << mesh.ranks().front() << " by ";
    printer << "[";
    llvm::interleaveComma(strides ? *strides : mesh.ranks(), printer);
    printer << "]";
  }
  printer << ">";
}

mlir::Attribute ShardingAttr::parse(mlir::AsmParser& parser, mlir::Type) {
  MeshAttr mesh;
  std::string text;
  if (parser.parseLess() || parser.parseAttribute(mesh) || parser.parseComma() ||
      parser.parseString(&text) || parser.parseGreater()) {
    return {};
  }
  return AttrOrError<ShardingAttr>(parser, ParseSharding(mesh.getMesh(), text));
}

void ShardingAttr::print(mlir::AsmPrinter& printer) const {
  printer << "<" << mlir::Attribute(MeshAttr::get(getContext(), getSharding().mesh)) << ", ";
  printer.printString(FormatSharding(getSharding()));
  printer << ">";
}

}  // namespace apcc
