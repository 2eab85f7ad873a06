// Runs that plan, with the runtime library alone.
#include <iostream>

#include "apcc/session.h"
#include "google/protobuf/struct.pb.h"

int main(int, char** argv) {
  namespace api = apcc::api;
  api::Session session = api::Session::Create(api::Plan::Load(argv[1]).value()).value();
  const float x[] = {1, 21};
  if (!session.Step({{"x", api::TensorRef(x, {2})}}).ok()) return 1;
  google::protobuf::Value value;
  value.set_number_value(session.Read("y").value().data<float>()[1]);
  std::cout << value.DebugString();
}
