# Programs that use the system's Protobuf for their own purposes.
cmake_minimum_required(VERSION 3.20)
project(consumer CXX)

find_package(apcc 0.1 REQUIRED)
find_package(Protobuf REQUIRED)

add_executable(compile compile.cc)
target_link_libraries(compile PRIVATE protobuf::libprotobuf apcc::apcc)
add_executable(step step.cc)
target_link_libraries(step PRIVATE apcc::runtime protobuf::libprotobuf)
