"""Compile the Cython modules. The rest of the build is declared in pyproject.toml."""

import os
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup


def is_on(switch: str) -> bool:
    return os.environ.get(f"SKCRF_{switch}") == "1"


# Microsoft's compiler has no vector types, so it builds the plain C kernels alone.
MSVC = sys.platform == "win32" and not is_on("MINGW")
BOUNDS_CHECKS = is_on("BOUNDSCHECK")

COMPILE_FLAGS = ["-O3", "-g0", "-Wno-unused-function", "-fno-math-errno", "-fno-trapping-math"]
LINK_FLAGS = []
if MSVC:
    COMPILE_FLAGS = ["/O2", "/std:c11"]
if is_on("WERROR"):
    COMPILE_FLAGS = ["-Wall", "-Werror", *COMPILE_FLAGS]
if is_on("SANITIZE"):
    LINK_FLAGS += ["-fsanitize=address,undefined", "-fno-sanitize-recover=undefined", "-g"]
    COMPILE_FLAGS += LINK_FLAGS
if is_on("MINGW"):
    # GCC does not align the stack for AVX on Windows (its bug 54412). Users have none of its DLLs.
    COMPILE_FLAGS += ["-DMS_WIN64", "-Wa,-muse-unaligned-vector-move"]
    LINK_FLAGS += ["-static"]

INSTRUCTION_SETS = {"portable": []}  # SSE2 on x86-64, and NEON on ARM
if sysconfig.get_platform().endswith(("x86_64", "amd64")) and not MSVC:
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma"]
    INSTRUCTION_SETS["avx512"] = ["-mavx512f", "-mavx512dq", "-mfma"]


def extension(name: str, source: Path, flags: list[str]) -> Extension:
    return Extension(
        name,
        [source.as_posix()],
        include_dirs=["skcrf"],
        depends=[header.as_posix() for header in Path("skcrf").rglob("*.h")],
        extra_compile_args=COMPILE_FLAGS + flags,
        extra_link_args=LINK_FLAGS,
    )


def plain_modules() -> list[Extension]:
    sources = sorted(set(Path("skcrf").rglob("*.pyx")) - {Path("skcrf/_inference.pyx")})
    return [extension(".".join(source.with_suffix("").parts), source, []) for source in sources]


def kernel_modules() -> list[Extension]:
    """One source, built for each instruction set and precision; skcrf._core.kernels picks at run time."""
    modules = []
    for instructions, flags in INSTRUCTION_SETS.items():
        for bits in (32, 64):
            source = Path("build", "stubs", f"{instructions}_{bits}.pyx")
            text = f'include "skcrf/_core/kernels/module_{bits}.pxi"\n'
            if not source.exists() or source.read_text() != text:
                source.parent.mkdir(parents=True, exist_ok=True)
                source.write_text(text)
            modules.append(
                extension(f"skcrf._core.kernels.{source.stem}", source, [*flags, f"-DREAL_BITS={bits}"])
            )
    return modules


if __name__ == "__main__":
    setup(
        ext_modules=cythonize(
            plain_modules() + kernel_modules(),
            include_path=["."],
            nthreads=os.cpu_count() if sys.platform == "linux" else 0,
            build_dir="build/checked" if BOUNDS_CHECKS else "build/c",
            compiler_directives={
                "language_level": 3,
                "boundscheck": BOUNDS_CHECKS,
                "initializedcheck": BOUNDS_CHECKS,
                "wraparound": False,
                "cdivision": True,
            },
        ),
        options={
            "build_ext": {"parallel": os.cpu_count(), **({"compiler": "mingw32"} if is_on("MINGW") else {})}
        },
    )
