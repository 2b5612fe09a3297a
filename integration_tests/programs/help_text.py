"""What `phaedra COMMAND --help` prints."""

from contextlib import redirect_stdout, suppress
from io import StringIO

from phaedra_stack.cli.parser import parse_arguments


def usage(command):
    with redirect_stdout(StringIO()) as text, suppress(SystemExit):
        parse_arguments([command, "--help"])
    return text.getvalue()
