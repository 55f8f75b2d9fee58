"""Files under one root, with no way out by `..` or by link.

A path is resolved before the rules see it. It is then opened one step at a time without following
links, so a link that appears in between leads nowhere.
"""

import contextlib
import json
import mimetypes
import os
import secrets
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from tool_servers.binary import Binary
from tool_servers.kit import Tool, ToolError, tool

MAX_FILE_BYTES = 16 * 1024 * 1024
MAX_ENTRIES = 2000
_PROCESSES = Path("/proc")  # where the gateway's environment and memory can be read


class _Root:
    def __init__(self, path: str | Path, protected: Sequence[str | Path]) -> None:
        self._path = Path(os.path.realpath(path))
        self._protected = [*map(Path, protected), _PROCESSES]
        if not self._path.is_dir():
            raise ValueError(f"its root {path} is not a folder")

    def resolve(self, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            inside = Path(os.path.realpath(self._path / arguments.get("path", "."))).relative_to(self._path)
        except ValueError:
            raise ToolError("`path` must stay within the root folder.") from None
        self._refuse_if_protected(inside.as_posix())
        return arguments | {"path": inside.as_posix()}

    def _refuse_if_protected(self, path: str) -> None:
        """Protected files are looked up each time, since a link to one may have been swapped."""
        if any(_is_covered(self._path / path, protected) for protected in self._protected):
            raise ToolError(f"{path} is protected, and can't be read or changed with these tools.")

    def resolve_unless_link(self, arguments: dict[str, Any]) -> dict[str, Any]:
        resolved = self.resolve(arguments)
        if os.path.islink(self._path / arguments["path"]):  # noqa: PTH114 (Path raises on a long name)
            raise ToolError(f"`path` is a link. To delete what it points at, name `{resolved['path']}`.")
        return resolved

    @contextlib.contextmanager
    def parent(self, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        """The open folder that holds a resolved path, and the path's last step."""
        *folders, name = PurePosixPath(path).parts or (".",)
        if path.startswith("/") or ".." in (*folders, name):
            raise ToolError("`path` must stay within the root folder.")
        self._refuse_if_protected(path)
        try:
            with contextlib.ExitStack() as stack:
                folder = stack.enter_context(_opened(self._path, os.O_DIRECTORY))
                for step in folders:
                    if create:
                        with contextlib.suppress(FileExistsError):
                            os.mkdir(step, dir_fd=folder)
                    folder = stack.enter_context(_opened(step, os.O_DIRECTORY, folder))
                yield folder, name
        except OSError as error:
            raise ToolError(f"{path}: {error.strerror}.") from None


def _is_covered(path: Path, protected: Path) -> bool:
    """Whether a path is the protected one under any name, lies within it, or is one of its companions.

    Companions share its name, as `state.db-wal` and `gateway.yaml.bak` do. Case is ignored, as some file
    systems ignore it.
    """
    with contextlib.suppress(OSError):
        if path.samefile(protected):
            return True
    wanted = str(path).casefold()
    for spelling in (os.path.realpath(protected), f"{os.path.realpath(protected.parent)}/{protected.name}"):
        name = spelling.casefold()
        if wanted == name or wanted.startswith((name + "/", name + "-", name + ".")):
            return True
    return False


@contextlib.contextmanager
def _opened(name: str | Path, flags: int, folder: int | None = None) -> Iterator[int]:
    descriptor = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def tools(root: str | Path, protected: Sequence[str | Path] = ()) -> list[Tool]:
    files = _Root(root, protected)

    @tool(read_only=True, refine=files.resolve)
    def read_file(path: str) -> str | Binary:
        """Read a text file.

        Args:
            path: Relative to the root folder.
        """
        with files.parent(path) as (folder, name), _opened(name, os.O_RDONLY, folder) as descriptor:
            if not stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
                raise ToolError(f"{path} is not a file.")
            data = os.read(descriptor, MAX_FILE_BYTES)
        text = data.decode(json.detect_encoding(data), errors="replace")
        if "\0" in text or text.count("\ufffd") > len(text) / 10 + 1:
            if status.st_size > len(data):
                return f"[truncated: the file has {status.st_size} bytes of binary data]"
            return Binary(data, mimetypes.guess_type(path)[0])
        return text + (
            f"\n[truncated: the file has {status.st_size} bytes]" if status.st_size > len(data) else ""
        )

    @tool(read_only=True, refine=files.resolve)
    def list_directory(path: str = ".") -> str:
        """List a folder. The names of folders end in a slash.

        Args:
            path: Relative to the root folder.
        """
        with files.parent(path) as (folder, name), _opened(name, os.O_DIRECTORY, folder) as descriptor:
            names = sorted(
                entry.name + ("/" if entry.is_dir(follow_symlinks=False) else "")
                for entry in os.scandir(descriptor)
            )
        more = [f"[truncated: {len(names)} entries in all]"] if len(names) > MAX_ENTRIES else []
        return "\n".join(names[:MAX_ENTRIES] + more).encode(errors="replace").decode() or "(empty)"

    @tool(requires_confirmation=True, refine=files.resolve)
    def write_file(path: str, content: str) -> str:
        """Create or replace a text file, and any folders on the way to it.

        Args:
            path: Relative to the root folder.
            content: The whole new text.
        """
        with files.parent(path, create=True) as (folder, name):
            _replace(folder, name, data := content.encode())
        return f"Wrote {len(data)} bytes to {path}."

    @tool(requires_confirmation=True, refine=files.resolve_unless_link)
    def delete_file(path: str) -> str:
        """Delete a file.

        Args:
            path: Relative to the root folder.
        """
        with files.parent(path) as (folder, name):
            os.unlink(name, dir_fd=folder)
        return f"Deleted {path}."

    return [read_file, list_directory, write_file, delete_file]


def _replace(folder: int, name: str, data: bytes) -> None:
    """By renaming a finished draft, so that a failed write loses nothing."""
    draft = f".draft-{secrets.token_hex(8)}"
    try:
        with _opened(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, folder) as descriptor:
            with contextlib.suppress(FileNotFoundError):
                os.fchmod(descriptor, os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode & 0o777)
            with open(descriptor, "wb", closefd=False) as file:
                file.write(data)
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)
