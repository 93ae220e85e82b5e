"""The chat example, on SmolLM2 as genai's builder writes it."""

import re
import subprocess
import sys

import pytest

from tests.support.native import CHECKOUT

pytestmark = [pytest.mark.full, pytest.mark.host_code, pytest.mark.timeout(3600)]

# The example's own class, on the CPU, and with a new cache for each turn.
REFERENCE = """
import runpy, sys
import onnxruntime_genai as genai
config = genai.Config(sys.argv[2])
config.clear_providers()
make, messages = runpy.run_path(sys.argv[1])["Chat"], []
for line in sys.stdin:
    chat = make(config, 128)
    chat.messages = messages
    print("".join(chat.reply(line.strip(), 3)))
"""


def test_two_turns_are_the_cpus(device, zoo_folder):
    pytest.importorskip("onnxruntime_genai", reason="the extra `genai` is not installed")
    example, folder = CHECKOUT / "examples/chat.py", zoo_folder("smollm2-int4")

    def talk(*arguments):
        done = subprocess.run([sys.executable, *arguments], input="Hi\nName a fruit\n", capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    done = talk(example, folder, "--context=128", "--max-tokens=3")
    assert re.search(r"Running on (ROCM|RocmEpCuda)ExecutionProvider", done.stderr)
    assert re.fullmatch(r"(\w.+\n){2}", done.stdout)
    assert done.stdout == talk("-c", REFERENCE, example, folder).stdout
