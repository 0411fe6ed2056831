"""Small C programs and libraries, which tests compile when they need them."""

import subprocess
from pathlib import Path

from tests.harness import need

LIBRARY = ("-shared", "-fPIC")


def compile_c(name, directory, *flags):
    """Compile `name`.c into `directory`, and return the result's path."""
    output, source = directory / name, Path(__file__).with_name(f"{name}.c")
    subprocess.run([need("cc"), *flags, "-o", output, source], check=True)
    return str(output)
