"""Programs whose command line shows that they only read. What they encrypt could not be judged otherwise."""

import re

import psutil

from loaderdoctor.probe.protocol.wire.http import sends_by_get

_OTHER_SCHEME = r"(?!https?:|ftps?:|socks)\w+://"
# For each program, what on its command line may make it send.
_SENDS = {
    "curl": rf"--(da|fo|up|js|conf|quo|mail|exp|req(?!uest GET\b))|"
    rf"-(?!X ?GET\b)[^-\s]*[dFTXKQ]|{_OTHER_SCHEME}",
    "wget": r"--(post|meth|body|exec|conf)|-[^-\s]*e",
}
_OPTIONS = r"( --?[\w-]+([ =][^-\s]\S*)?)*"
_FROM_A_STORE = (
    rf"{_OPTIONS}( s3)?{_OPTIONS} (cat |ls |(cp|sync|copy){_OPTIONS} [\w-]+:\S+ (?!(.* )?(?!https?:)[\w-]+:))"
)
# For each program, the start of a command line with which it only reads.
_READS = {
    **dict.fromkeys(("aws", "s5cmd", "rclone"), _FROM_A_STORE),
    **dict.fromkeys(("srun", "squeue", "sinfo", "sacct", "sstat"), ""),
    "scontrol": " show ",
    "git": rf"{_OPTIONS} (clone|fetch|pull|ls-remote|submodule|lfs (pull|fetch)) ",
    **dict.fromkeys(("scp", "rsync"), r"(?!.* --remove).* \S+:\S+ [^:\s]+ $"),
}


def only_reads(process: psutil.Process) -> bool:
    name, words = process.name(), process.cmdline()[1:]
    line = " ".join(["", *words, ""])
    if name in _SENDS:
        is_a_message = any(sends_by_get(word.partition("?")[0]) for word in words)
        return not is_a_message and not re.search(f" ({_SENDS[name]})", line)
    if name in _READS and re.match(_READS[name], line):
        return True
    parent = process.parent() if name == "ssh" or name.startswith("git") else None  # these work for another
    return parent is not None and parent.name().startswith(("git", "scp", "rsync")) and only_reads(parent)
