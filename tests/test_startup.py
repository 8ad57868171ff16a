import sys

from tests.support import shell

LIBRARY_USE = """
import gc, logging
import monai, pydicom, torch
from csam_monai import Model, startup
startup.keep_freed_memory = None  # calling it would fail
def state():
    loggers = logging.getLogger("pydicom").filters[:], logging.root.handlers[:]
    return gc.get_threshold(), loggers, torch.get_num_threads()
before = state()
Model("heart")(torch.rand(40, 40, 3), spacing=(1.5, 1.5, 8))
assert state() == before
startup.warn_once_per_kind()
logging.basicConfig()
for file in ("a", "b"):
    logging.getLogger("pydicom").warning(f"Invalid value '{file}'")
"""


def test_only_our_commands_change_the_process():
    done = shell([sys.executable, "-c", LIBRARY_USE])
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Invalid value") == 1


COMMAND = """
import atexit, sys
from csam_monai.startup import tune_our_process
atexit.register(print, "last words", file=sys.stderr)
tune_our_process()
import torch._dynamo  # loads Triton where it is installed, as MONAI does
"""


def test_a_command_ends_with_its_own_messages_only():
    done = shell([sys.executable, "-c", COMMAND])
    assert done.returncode == 0 and done.stderr.endswith("last words\n"), done.stderr
