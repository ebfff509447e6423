"""Stops the workflow copies that earlier versions of `netsize init` wrote, with a message in place of an ImportError.

The first netsize call of such a Snakefile is `collect_seldom()`. Nothing in netsize imports this module.
"""

import sys

from netsize.workflow.launch import OUTDATED_COPY_MESSAGE


def collect_seldom() -> None:
    sys.exit(f"netsize: {OUTDATED_COPY_MESSAGE}")
