workspace(name = "apcc")

load("//third_party:repositories.bzl", "apcc_repositories")

apcc_repositories()
