"""What the command line wants of a session, beyond onnxruntime's interface."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from rocm_ep._toolchain.source import Progress

if TYPE_CHECKING:
    from rocm_ep._runtime.tuner.executable import Campaign


@dataclass(frozen=True)
class Supervision:
    """It goes to InferenceSession as the private keyword `_supervision`."""

    progress: Progress | None = None  # of every compile, those during a run included
    campaign: "Campaign | None" = None
