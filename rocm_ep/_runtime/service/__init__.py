"""The compile service: the one way from a host, or from a provider's callback, to the compiler."""

from rocm_ep._runtime.service.compiling import CompileService
from rocm_ep._runtime.service.ranks import InputPattern, compile_for_inputs, declared_patterns, fits

__all__ = ["CompileService", "InputPattern", "compile_for_inputs", "declared_patterns", "fits"]
