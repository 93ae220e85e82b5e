"""rocm-ep doctor"""

import os
import re
from dataclasses import asdict, replace
from typing import Annotated

import typer

from rocm_ep._base.errors import InputError
from rocm_ep._base.targets import PROVIDER_NAMES
from rocm_ep._tools.cli import flags
from rocm_ep._tools.cli.output import count_of, print_json, say
from rocm_ep._tools.doctor.findings import Diagnosis, Speeds

_STATUS_WIDTH, _TOPIC_WIDTH = 9, 26


def doctor(
    kernels: Annotated[bool, typer.Option(help="Run the whole self-test. With --json, time the kernels too.")] = True,
    provider: flags.Provider = None,
    options: flags.Options = None,
    as_json: flags.Json = False,
) -> None:
    """Check the driver, the runtime, the packages and the kernels. Paste the report into a bug."""
    from rocm_ep._tools.doctor.examination import examine_machine

    if provider and provider not in PROVIDER_NAMES.values():
        raise InputError(f"doctor checks {' and '.join(PROVIDER_NAMES.values())}, and not {provider}.")
    findings, speeds = [], []
    for found in examine_machine(provider, flags.parse_options(options), runs_kernels=kernels, measures=as_json):
        if isinstance(found, Speeds):
            speeds.append(asdict(found))
            continue
        findings.append(replace(found, text=_without_home(found.text), fix=found.fix and _without_home(found.fix)))
        if not as_json:
            _print(findings[-1])
    problems, warnings = (sum(item.status == status for item in findings) for status in ("problem", "warning"))
    if as_json:
        print_json(
            {"problems": problems, "warnings": warnings, "findings": list(map(asdict, findings)), "speeds": speeds}
        )
    else:
        say(f"\n{count_of(problems, 'problem')} and {count_of(warnings, 'warning')}.")
    raise typer.Exit(int(problems > 0))


def _print(finding: Diagnosis) -> None:
    lines = [*finding.text.splitlines(), *(f"Fix: {finding.fix}".splitlines() if finding.fix else ())]
    indent = "\n" + " " * (_STATUS_WIDTH + _TOPIC_WIDTH)
    say(f"{finding.status:{_STATUS_WIDTH}}{finding.topic + ' ':{_TOPIC_WIDTH}}{indent.join(lines)}")


def _without_home(text: str) -> str:
    """The report is for pasting in public."""
    home = os.path.expanduser("~").rstrip("/")  # noqa: PTH111 (Path's raises where there is no home)
    return re.sub(rf"(?<![\w/.-]){re.escape(home)}(?![\w.-])", "~", text) if home.startswith("/") else text
