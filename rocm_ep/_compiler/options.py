"""The provider options that change what is compiled."""

from dataclasses import dataclass

from rocm_ep._base.targets import Vendor


@dataclass(frozen=True)
class CompileOptions:
    fp16_enable: bool = False
    use_tf32: bool = False  # has an effect only on a target with a TF32 atom
    stage_tiles: bool = False  # copy tiles through registers, as AMD's cards must, even where the target need not
    tunable_op_enable: bool = True  # the target's tuning file, if there is one, overrules the default tilings


def default_options(vendor: Vendor) -> CompileOptions:
    """Those of the vendor's provider."""
    return CompileOptions(use_tf32=vendor == "nvidia")
