// Writes a plan that doubles its input, on two ranks.
#include <iostream>

#include "apcc/apcc.h"
#include "google/protobuf/struct.pb.h"

int main(int, char** argv) {
  google::protobuf::Value value;
  value.set_string_value("compiled");
  apcc::ModelBuilder b;
  const std::string x = b.Input("x", apcc::kF32, {2});
  b.Output(b.Op("Add", {x, x}), "y");
  apcc::Job job = apcc::Job::Parse(R"({"meshes": [{"axes": [{"name": "a", "size": 2}]}]})").value();
  job.Shard("x", "a");
  if (!apcc::Compile(b.Build().value(), job).value().Save(argv[1]).ok()) return 1;
  std::cout << value.DebugString();
}
