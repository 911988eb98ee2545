"""Expected failures. Each carries its exit code, and a message with the cause and the next step."""

EXIT_REGRESSION = 1
EXIT_USAGE = 2
EXIT_SCRIPT_FAILED = 3
EXIT_INTERRUPTED = 130


class UsageError(Exception):
    """Wrong usage, config or input file. Nothing was run."""

    exit_code = EXIT_USAGE
