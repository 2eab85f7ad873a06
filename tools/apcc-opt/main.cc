// Runs apcc's passes on IR in a file, as mlir-opt does.
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "passes/passes.h"

int main(int argc, char** argv) {
  apcc::registerApccPasses();
  mlir::DialectRegistry registry;
  registry.insert<apcc::ApccDialect>();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "apcc's passes", registry));
}
