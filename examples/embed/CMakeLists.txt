cmake_minimum_required(VERSION 3.20)
project(embed CXX)

find_package(apcc REQUIRED)

add_executable(embed embed.cc)
target_link_libraries(embed PRIVATE apcc::apcc)
