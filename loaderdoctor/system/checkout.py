"""A throwaway copy of an earlier commit or a patched project, which sees the working tree's data.

Only plumbing commands are used, on an index of their own, so nothing in the repository is written.
"""

import contextlib
import itertools
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from loaderdoctor.errors import UsageError
from loaderdoctor.record.version import Version, content_of
from loaderdoctor.system.mirror import CODE, code_folders, link_surroundings, link_the_rest
from loaderdoctor.system.scratch import folder_at, new_path

_SUBMODULE, _LINK = "160000", "120000"
_QUIET = (
    "core.hooksPath=/dev/null",
    "core.splitIndex=false",
    "core.sparseCheckout=false",
    "core.fsmonitor=false",
)


@dataclass(frozen=True)
class Checkout:
    repository: Path
    copy: Path
    commit: str
    notes: list[str] = field(default_factory=list)

    def twin(self, path: str | Path) -> Path | None:
        """The same place in the copy, if the commit has its own version of it."""
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(self.repository):
            return None
        twin = self.copy / real.relative_to(self.repository)
        return twin if os.path.exists(twin) and twin.resolve().is_relative_to(self.copy) else None

    @property
    def working_folder(self) -> Path:
        return self.copy / Path.cwd().resolve().relative_to(self.repository)

    def working_tree(self) -> "Checkout":
        """The other side, which must import the working tree's code even if an older copy is installed."""
        return Checkout(self.repository, self.repository, "")

    def link(self, paths: list[str]) -> None:
        """What the other side has made there since, such as a cache."""
        for path in map(Path, paths):
            if path.is_relative_to(self.repository):
                with contextlib.suppress(OSError):
                    (self.copy / path.relative_to(self.repository)).symlink_to(path)

    def moved(self, word: str) -> str:
        """An argument with an absolute path must name the commit's file too."""
        name, equals, value = word.partition("=") if not os.path.isabs(word) else ("", "", word)
        twin = self.twin(value) if os.path.isabs(value) else None
        return f"{name}{equals}{twin}" if twin else word


def _git(folder: Path, *words: str, index: Path | None = None, text: bytes = b"") -> str:
    return os.fsdecode(_git_bytes(folder, *words, index=index, text=text)).removesuffix("\n")


def _git_bytes(folder: Path, *words: str, index: Path | None = None, text: bytes = b"") -> bytes:
    environment = {
        **os.environ,
        "GIT_OPTIONAL_LOCKS": "0",
        **({"GIT_INDEX_FILE": str(index)} if index else {}),
    }
    command = ["git", *(word for option in _QUIET for word in ("-c", option)), *words]
    try:
        done = subprocess.run(
            command, cwd=folder, env=environment, input=text, capture_output=True, check=False
        )
    except OSError as error:
        raise UsageError(
            f"This needs git: {error.strerror}. Install it. Only check can do without, by --baseline."
        ) from None
    if done.returncode:
        raise UsageError(f"git {words[0]} failed: {os.fsdecode(done.stderr).strip()[-400:]}")
    return done.stdout


def find_commit(ref: str) -> tuple[Path, str]:
    """The repository around the working folder, and the commit that `ref` names in it."""
    try:
        repository = Path(_git(Path(), "rev-parse", "--show-toplevel")).resolve()
    except UsageError as error:
        raise UsageError(
            f"--against needs a git repository here. Run it inside one, or use --baseline. {error}"
        ) from None
    with contextlib.suppress(UsageError):
        return repository, _git(repository, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    branch = ref.removeprefix("origin/")
    if _git(repository, "rev-parse", "--is-shallow-repository") != "true":
        raise UsageError(
            f"There is no commit {ref!r} here. Check its name, or fetch it: git fetch origin {branch}"
        )
    is_relative = "~" in ref or "^" in ref
    target = f"{branch}:refs/remotes/origin/{branch}" if branch != ref else f"{ref}:{ref}"
    is_hash = len(ref) >= 7 and all(digit in "0123456789abcdef" for digit in ref)
    fetch = (
        "git fetch --unshallow" if is_relative else f"git fetch --depth=1 origin {ref if is_hash else target}"
    )
    raise UsageError(
        f"This is a shallow clone, and {ref!r} is not in it. Fetch it first: {fetch}\n"
        "Or clone it all: fetch-depth: 0 on GitHub, GIT_DEPTH: 0 on GitLab."
    )


@contextlib.contextmanager
def checked_out(repository: Path, commit: str) -> Iterator[Checkout]:
    with folder_at(new_path()) as top:
        checkout = Checkout(repository, link_surroundings(repository, top / "tree"), commit)
        _fill(checkout, top / "index")
        yield checkout


def _fill(checkout: Checkout, index: Path) -> None:
    """Code and whatever has changed are written out. All else, data included, is a link."""
    repository, copy, commit = checkout.repository, checkout.copy, checkout.commit
    listed = (
        entry.split("\t", 1) for entry in _git(repository, "ls-tree", "-rz", commit).split("\0") if entry
    )
    modes = {path: facts.split()[0] for facts, path in listed}
    changed = set(
        _git(repository, "diff-index", "-z", "--name-only", "--no-renames", commit, "--").split("\0")
    ) - {""}
    submodules = {path for path, mode in modes.items() if mode == _SUBMODULE}
    checkout.notes.extend(
        f"The submodule {path} has changed, but both sides used it as it is now."
        for path in sorted(submodules & changed)
    )
    written = {path for path in modes.keys() - submodules if path in changed or path.endswith(CODE)}
    added = changed - modes.keys()
    here = PurePosixPath(Path.cwd().resolve().relative_to(repository), "_")
    folders = {folder for path in (*written, *added, str(here)) for folder in PurePosixPath(path).parents}
    _git(repository, "read-tree", commit, index=index)
    names = b"".join(os.fsencode(path) + b"\0" for path in written)
    _git(repository, "checkout-index", f"--prefix={copy}/", "-z", "--stdin", index=index, text=names)
    link_the_rest(repository, copy, folders, written, added)


def copy_into(top: Path, version: Version) -> Checkout:
    """The working folder, with the version's files. The same `top` gives the same paths."""
    here = Path.cwd().resolve()
    root = Path(os.path.commonpath([here, *(Path(file).parent for file in version.files)]))
    files = {Path(file).relative_to(root).as_posix(): content for file, content in version.files.items()}
    checkout = Checkout(root, link_surroundings(root, top / "tree"), "")
    inside = PurePosixPath(here.relative_to(root), "_")
    folders = {folder for path in (*files, str(inside)) for folder in PurePosixPath(path).parents}
    link_the_rest(root, checkout.copy, folders | code_folders(root), (), files)
    for name, content in files.items():
        if content is not None:
            (checkout.copy / name).write_bytes(content)
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(root / name, checkout.copy / name)
    return checkout


def files_at(repository: Path, commit: str) -> dict[str, bytes | None]:
    """What that commit holds of each file that has changed since, by real path."""
    words = ("diff-index", "-z", "--raw", "--no-renames", commit, "--")
    entries = _git(repository, *words).split("\0")
    files: dict[str, bytes | None] = {}
    for facts, path in zip(entries[::2], entries[1::2], strict=False):
        mode, now = facts.lstrip(":").split()[:2]
        if not {mode, now} & {_SUBMODULE, _LINK}:
            was = _git_bytes(repository, "cat-file", "--filters", f"{commit}:{path}") if int(mode) else None
            if was != content_of(repository / path):
                files[str(repository / path)] = was
    return files


def patched_files(patch: Path) -> dict[str, bytes | None]:
    """What the patch would make of each file that it names, by real path. None of them is touched."""
    try:
        text = patch.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read the patch {patch}: {error.strerror}. Check its path.") from None
    roots = [Path.cwd().resolve()]
    with contextlib.suppress(UsageError):  # `git diff` names files from the repository's top
        roots.append(Path(_git(Path(), "rev-parse", "--show-toplevel")).resolve())
    errors = []
    for root, strip in itertools.product(roots, ("-p1", "-p0")):
        try:
            return _applied(text, root, strip)
        except UsageError as error:
            errors.append(str(error).removeprefix("git apply failed: "))
    raise UsageError(
        f"{patch} does not apply to your files. If you have applied it already, use --against HEAD, or undo "
        f"it with git apply -R. Git said: {errors[0]}"
    )


def _applied(text: bytes, root: Path, strip: str) -> dict[str, bytes | None]:
    with tempfile.TemporaryDirectory(prefix="ld-") as temporary:
        scratch = Path(temporary)
        _git(scratch, "init", "--quiet")  # or a repository around it would decide the paths
        listed = (_git(scratch, "apply", strip, "--numstat", "-z", *way, text=text) for way in ([], ["-R"]))
        names = {entry.split("\t", 2)[-1] for side in listed for entry in side.split("\0") if entry}
        if any(os.path.isabs(name) or ".." in Path(name).parts for name in names):
            raise UsageError("it names a file outside this folder.")
        for name in names:
            if (content := content_of(root / name)) is not None:
                (scratch / name).parent.mkdir(parents=True, exist_ok=True)
                (scratch / name).write_bytes(content)
        _git(scratch, "apply", strip, "--whitespace=nowarn", text=text)
        return {os.path.realpath(root / name): content_of(scratch / name) for name in names}
