"""Embeds CUDA headers in the program, for NVRTC."""

load("@rules_cc//cc:defs.bzl", "cc_library")

def device_headers(name, constant, srcs):
    """Makes NAME.h, in which `constant` is an array of DeviceHeader.

    Args:
      name: the library's name.
      constant: the array's name.
      srcs: .cuh files. Device code includes them by their paths from the root.
    """
    native.genrule(
        name = name + "_text",
        srcs = srcs,
        outs = [name + ".h"],
        cmd = """{
  echo '#pragma once'
  echo '#include "runtime/cuda/kernel_source.h"'
  echo 'namespace apcc::cuda { inline constexpr DeviceHeader %s[] = {'
  for file in $(SRCS); do
    printf '{"%%s", R"cuh(' "$${file#external/apcc/}" && cat "$$file" && echo ')cuh"},'
  done
  echo '}; }'
} >$@""" % constant,
    )
    cc_library(name = name, hdrs = [name + ".h"], deps = ["//runtime/cuda:kernel_source"])
