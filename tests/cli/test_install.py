"""Tests `cmake --install` and a downstream CMake project that links the installed library."""

import os
import subprocess

from support.program import REPOSITORY_ROOT, run_cli

ENVIRONMENT_PREFIX = REPOSITORY_ROOT / "build/env"
CONSUMER_CMAKE_LISTS = """
cmake_minimum_required(VERSION 3.24)
project(user CXX)
find_package(augscope 0.1 REQUIRED)
add_executable(user user.cpp)
target_link_libraries(user PRIVATE augscope::pipeline)
"""
CONSUMER_SOURCE = """
#include <iostream>
#include "pipeline/pipeline.h"
int main() { std::cout << augscope::load_config(augscope::ConfigText::find("light"))->hash; }
"""


def run_command(*arguments):
    env = os.environ | {"PATH": f"{ENVIRONMENT_PREFIX}/bin:{os.environ['PATH']}"}
    process = subprocess.run(list(map(str, arguments)), env=env, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def test_installed_programs_and_library_run(tmp_path):
    prefix = tmp_path / "prefix"
    run_command("cmake", "--install", REPOSITORY_ROOT / "build", "--prefix", prefix)
    run_command(prefix / "bin/augscope", "gallery", "--count", 1, "-o", tmp_path / "sheet.png")
    assert "Icon=augscope" in (prefix / "share/applications/augscope.desktop").read_text()
    (tmp_path / "CMakeLists.txt").write_text(CONSUMER_CMAKE_LISTS)
    (tmp_path / "user.cpp").write_text(CONSUMER_SOURCE)
    run_command(
        *("cmake", "-S", tmp_path, "-B", tmp_path / "out", "-G", "Ninja"),
        *(f"-DCMAKE_PREFIX_PATH={prefix};{ENVIRONMENT_PREFIX}", "-DCMAKE_CXX_COMPILER=g++"),
    )
    run_command("cmake", "--build", tmp_path / "out")
    assert run_command(tmp_path / "out/user") == run_cli("hash", "light").stdout[:8]
