"""A throwaway copy of an earlier commit, which sees the working tree's data.

Only plumbing commands are used, on an index of their own, so nothing in the repository is written.
"""

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from loaderdoctor.errors import UsageError

_CODE = (".py", ".sh")  # never links: they find their neighbours by their real paths
_SUBMODULE = "160000"
_MOST_MIRRORED = 20_000  # entries of one folder
_LEVELS_ABOVE = 3  # for data at ../data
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
        raise UsageError(f"--against needs git: {error.strerror}. Install it, or use --baseline.") from None
    if done.returncode:
        raise UsageError(f"git {words[0]} failed: {os.fsdecode(done.stderr).strip()[-400:]}")
    return os.fsdecode(done.stdout).removesuffix("\n")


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
    with tempfile.TemporaryDirectory(prefix="ld-") as temporary:
        top = Path(temporary).resolve()
        checkout = Checkout(repository, _link_surroundings(repository, top / "tree"), commit)
        _fill(checkout, top / "index")
        yield checkout


def _link_surroundings(repository: Path, top: Path) -> Path:
    copy = top
    copy.mkdir()
    for own in reversed([repository, *repository.parents][: min(_LEVELS_ABOVE, len(repository.parents))]):
        with contextlib.suppress(OSError):
            for name in set(os.listdir(own.parent)) - {own.name, top.parent.name}:
                (copy / name).symlink_to(own.parent / name)
        copy /= own.name
        copy.mkdir()
    return copy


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
    written = {path for path in modes.keys() - submodules if path in changed or path.endswith(_CODE)}
    added = changed - modes.keys()
    here = PurePosixPath(Path.cwd().resolve().relative_to(repository), "_")
    folders = {folder for path in (*written, *added, str(here)) for folder in PurePosixPath(path).parents}
    _git(repository, "read-tree", commit, index=index)
    names = b"".join(os.fsencode(path) + b"\0" for path in written)
    _git(repository, "checkout-index", f"--prefix={copy}/", "-z", "--stdin", index=index, text=names)
    for folder in sorted(folders):
        if any(str(place) in written for place in (folder, *folder.parents)):
            continue  # a file or a link then, and a folder now
        (copy / folder).mkdir(exist_ok=True)
        if (repository / folder).is_dir():
            for name in os.listdir(repository / folder):
                path = folder / name
                if str(path) in written or str(path) in added or path in folders or name == "__pycache__":
                    continue
                if name.endswith(_CODE) and (repository / path).is_file():
                    shutil.copy(repository / path, copy / path)
                elif folder.parts and _is_small_data(repository / path):
                    shutil.copytree(
                        repository / path,
                        copy / path,
                        symlinks=False,
                        copy_function=os.symlink,
                        ignore_dangling_symlinks=True,
                    )
                else:
                    (copy / path).symlink_to(repository / path)


def _is_small_data(folder: Path) -> bool:
    """A walk follows no link to a folder, so `data/cats` beside `data/prepare.py` must be a real one."""
    if folder.is_symlink() or not folder.is_dir():
        return False
    count = 0
    for parent, folders, files in os.walk(folder):
        count += len(folders) + len(files)
        has_links = any(os.path.islink(os.path.join(parent, name)) for name in folders)
        if (
            count > _MOST_MIRRORED
            or has_links
            or "pyvenv.cfg" in files
            or not os.access(parent, os.R_OK | os.W_OK)
        ):
            return False
    return True
