"""Expected failures. Each carries its exit code, and a message with the cause and the next step."""

EXIT_REGRESSION = 1
EXIT_USAGE = 2
EXIT_SCRIPT_FAILED = 3
EXIT_OWN_FAULT = 4
EXIT_INTERRUPTED = 130


class UsageError(Exception):
    """Wrong usage, config or input file. Nothing was run."""

    exit_code = EXIT_USAGE


class OwnFault(Exception):
    """loaderdoctor itself could not go on. The user's script is not to blame."""

    exit_code = EXIT_OWN_FAULT
