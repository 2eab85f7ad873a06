"""Embeds the pages' text files in the program."""

load("@rules_cc//cc:defs.bzl", "cc_library")

def embedded_text(name, constants):
    """Makes NAME.h, which has strings in apcc::report.

    Args:
      name: the library's name.
      constants: maps the name of each string to the files that it joins, in order.
    """
    definitions = [
        """printf 'inline constexpr std::string_view %s = R"text(' && cat %s && echo ')text";'""" %
        (constant, " ".join(["$(location %s)" % file for file in files]))
        for constant, files in constants.items()
    ]
    native.genrule(
        name = name + "_text",
        srcs = [file for files in constants.values() for file in files],
        outs = [name + ".h"],
        cmd = """{
  echo '#pragma once'
  echo '#include <string_view>'
  echo 'namespace apcc::report {'
  %s
  echo '}'
} >$@""" % "\n  ".join(definitions),
    )
    cc_library(name = name, hdrs = [name + ".h"])
