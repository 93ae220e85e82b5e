"""rocm-ep exec"""

import os
import signal
from typing import Annotated

import typer

from rocm_ep._base.errors import InputError
from rocm_ep._tools.cli import flags
from rocm_ep._tools.cli.devices import choose_device
from rocm_ep._tools.cli.output import log

# Whatever follows the command's name is the command's.
CONTEXT_SETTINGS = {"allow_interspersed_args": False}


def exec(
    command: Annotated[list[str], typer.Argument(metavar="COMMAND...", help="The application, and its arguments.")],
    options: flags.Options = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Say how much of each model is on the GPU, and how much ran there.")
    ] = False,
) -> None:
    """Run an application that uses onnxruntime or onnxruntime-genai on the GPU, unchanged.

    Its requests for the ROCm, CUDA or MIGraphX provider come to rocm-ep, in its child processes too.
    """
    from rocm_ep._plugin.registration import PLUGIN_NAMES
    from rocm_ep._plugin.takeover import Takeover

    device = choose_device(None, flags.parse_options(options))
    environment = Takeover(PLUGIN_NAMES[device.provider], dict(device.options), verbose).environment()
    log(f"rocm-ep: onnxruntime's ROCm, CUDA and MIGraphX providers are rocm-ep's {device}.")
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot run {command[0]!r}: {cause}. Give a command, such as: python app.py") from None
