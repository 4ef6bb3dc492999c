"""As much of the package `vllm` as a check of the flags imports, in the stand-in's image."""

import argparse
import sys
from types import SimpleNamespace


class FlexibleArgumentParser(argparse.ArgumentParser):
    """Reads a command as the stand-in engine does."""

    def parse_args(self, args):
        sys.path.append("/opt")
        from standin.options import parse

        try:
            return parse(args)
        except ValueError as error:
            self.error(str(error))


_SERVE = SimpleNamespace(subparser_init=lambda _: None, validate=lambda _: None)
_PARTS = {
    "vllm.utils.argparse_utils": SimpleNamespace(FlexibleArgumentParser=FlexibleArgumentParser),
    "vllm.entrypoints.cli.serve": SimpleNamespace(cmd_init=lambda: [_SERVE]),
}
sys.modules.update(_PARTS)
