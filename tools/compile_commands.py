"""Writes compile_commands.json for the given Bazel targets, and builds the generated headers."""

import json
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def bazel(*arguments: str) -> str:
    """Runs Bazel and returns its standard output. Exits if it fails."""
    result = subprocess.run(
        [ROOT / "tools/bazel.sh", *arguments],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        sys.exit(result.returncode)
    return result.stdout


def main() -> None:
    """Paths in the commands resolve from the checkout, through its bazel-out link."""
    targets = f"set({' '.join(sys.argv[1:] or ['//...'])})"
    # All of them: following a test's dependencies would download Bazel's coverage tool.
    generators = bazel("query", "kind(genrule, //...)").split()
    bazel("build", *generators)

    query = f"mnemonic(CppCompile, {targets})"
    graph = json.loads(bazel("aquery", "--output=jsonproto", "--noinclude_artifacts", query))
    compiler = Path(sys.executable).with_name("clang++")
    # The checkout has no link to other repositories' headers.
    external = f"{bazel('info', 'output_base').strip()}/external/"
    commands = {}
    for action in graph.get("actions", []):
        # clangd learns the system headers from the compiler itself, not from its launcher.
        arguments = [str(compiler)]
        arguments += [re.sub("^external/", external, word) for word in action["arguments"][1:]]
        source = arguments[arguments.index("-c") + 1]
        if not source.startswith("bazel-out/"):
            commands[source] = {"directory": str(ROOT), "file": source, "arguments": arguments}

    entries = [commands[source] for source in sorted(commands)]
    (ROOT / "compile_commands.json").write_text(json.dumps(entries, indent=1) + "\n")
    print(f"Wrote compile_commands.json, with {len(entries)} files")


if __name__ == "__main__":
    main()
