"""Finds a project's folders as it is opened, and moves what is in them if it belongs somewhere else now.

That happens when `workspaces` has been changed, when the project has been copied, and when its data is still in the
checkout, where format 0003 kept it. Every step can be done again, so the next command finishes a move that was killed.
"""

import errno
import fcntl
import json
import logging
import os
import re
import secrets
import sqlite3
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import IO

from orchestrator.files import copy_whole, folder_at, remove_folder, replace_text
from orchestrator.folders import DATA, Folders, data_folder_of, owner_of, usual_place_for_work
from orchestrator.git_folders import point_record_at, top_of
from orchestrator.store import presence
from orchestrator.store.store import FILE
from schemas.errors import BideError

log = logging.getLogger("bide")
_RECORD = "folders.json"
_MOVED = ("workspaces", "sandboxes", "attachments")
_MADE_AGAIN = ("templates", "layers")
"""What `prepare` installs names its own path, so these are of no use anywhere else."""
_LEFT_BEHIND = (FILE, ".gitignore", "README")
_README = """\
bide now keeps this project's data in the repository's git folder. Its doctor command says where.
This folder only keeps an older bide from starting the project afresh. You can delete it.
"""
_SIGNPOST = """\
CREATE TABLE alembic_version (version_num TEXT);
INSERT INTO alembic_version VALUES ('0004, in the git folder');
"""
"""A database that every older bide refuses as too new."""


@dataclass(frozen=True)
class _Record:
    """Where the folders were when the project was last opened."""

    project: str
    data: str
    work: str
    setting: str | None
    """The value of `workspaces` by which the work folder was chosen."""
    former: str | None = None
    """The work folder before this one, until nothing is left there and no stored ticket names it."""
    is_a_copy: bool = False
    """Whether the former one is another project's, and must be left as it is."""


class OpenFolders:
    """A project's folders. They are not moved until every process that has them open has closed them."""

    def __init__(self, project: Path, setting: str | None) -> None:
        self._project, self._setting, self._data = project, setting, data_folder_of(project)
        try:
            if self._data != project / DATA and _is_still_in_use(project / DATA, self._data):
                self._data = project / DATA
            self._data.mkdir(mode=0o700, exist_ok=True)
            with (self._data / "moving.lock").open("a") as lock, ExitStack() as if_it_fails:
                fcntl.flock(lock, fcntl.LOCK_EX)
                self._in_use = if_it_fails.enter_context((self._data / "in-use.lock").open("a"))
                self._record = self._settle()
                fcntl.flock(self._in_use, fcntl.LOCK_SH)
                if_it_fails.pop_all()
        except OSError as error:
            message = f"{error.filename or self._data} cannot be written: {error.strerror}. Check the folder."
            raise BideError("store_error", message) from None
        self.folders = Folders(project, self._data, Path(self._record.work))

    def renamed_paths(self) -> dict[str, str]:
        """Return the new beginning of each path that stored tickets may still have."""
        former, work = self._record.former, self._record.work
        return {f"{former}/{name}/": f"{work}/{name}/" for name in _MOVED} if former else {}

    def finish_the_move(self) -> None:
        """Call this once the stored tickets have the new paths."""
        self._record = self._write(replace(self._record, former=None, is_a_copy=False))

    def close(self) -> None:
        self._in_use.close()

    def _settle(self) -> _Record:
        in_the_checkout = self._project / DATA
        if in_the_checkout == self._data:
            _check_folder_in_the_checkout(in_the_checkout)
        elif in_the_checkout.is_dir():
            _bring_data(in_the_checkout, self._data)
        record = _read(self._data)
        if record is None:
            former = None
            if any((in_the_checkout / name).is_dir() for name in _MOVED):
                _refuse_if_a_scheduler_runs(in_the_checkout)
                former = str(in_the_checkout)
            record = self._write(self._new_record(former))
        record = self._follow_the_project(record)
        if record.former is None:
            record = self._follow_the_setting(record)
        if record.former:
            _bring_work(Path(record.former), Folders(self._project, self._data, Path(record.work)), record.is_a_copy)
        if in_the_checkout != self._data and in_the_checkout.is_dir():
            _clear_out(in_the_checkout)
        return record

    def _new_record(self, former: str | None, is_a_copy: bool = False) -> _Record:
        place = folder_at(self._project, self._setting) if self._setting else usual_place_for_work()
        checkout = top_of(self._project)
        if self._setting and place.is_relative_to(checkout) and (checkout / ".git").exists():
            raise BideError(
                "invalid_config",
                f"bide.toml: workspaces: {place} is in the repository, where your own tools would find and run "
                "unreviewed work. Name a folder outside it.",
            )
        name = "-".join([*re.findall(r"[A-Za-z0-9]{1,20}", self._project.name)[:3], secrets.token_hex(4)])
        return _Record(str(self._project), str(self._data), str(place / name), self._setting, former, is_a_copy)

    def _follow_the_project(self, record: _Record) -> _Record:
        """A project that was moved keeps its work folder, and a copy of one gets its own."""
        work = Path(record.work)
        owner = owner_of(work) or Folders(Path(record.project), Path(record.data), work)
        here = Folders(self._project, self._data, work)
        if owner == here and (record.project, record.data) == (str(self._project), str(self._data)):
            return record
        theirs = _read(owner.data) if owner.data != self._data and owner.project != self._project else None
        if theirs and theirs.work == record.work:
            presence.forget_host(self._data)
            return self._write(self._new_record(record.work, is_a_copy=True))
        if work.is_dir():
            here.sign_work_folder()
            return self._write(replace(record, project=str(self._project), data=str(self._data)))
        # It may be on another machine now, with another home folder.
        return self._write(self._new_record(record.work))

    def _follow_the_setting(self, record: _Record) -> _Record:
        if record.setting == self._setting:
            return record
        new = self._new_record(record.work)
        if Path(new.work).is_relative_to(record.work):
            message = f"{Path(new.work).parent} is inside the folder that has the workspaces now. Name one outside it."
            raise BideError("invalid_config", f"bide.toml: workspaces: {message}")
        if not _take_if_free(self._in_use):
            log.warning("The workspaces stay in %s until no bide has the project open.", record.work)
            return record
        if os.path.isdir(record.work):
            # A folder that cannot be made is refused before the move begins.
            Folders(self._project, self._data, Path(new.work)).make_work_folder()
        return self._write(new)

    def _write(self, record: _Record) -> _Record:
        replace_text(self._data / _RECORD, json.dumps(asdict(record)))
        return record


def _read(data: Path) -> _Record | None:
    if not os.path.isfile(data / _RECORD):
        return None
    try:
        return _Record(**json.loads((data / _RECORD).read_text()))
    except (ValueError, TypeError):
        raise BideError(
            "store_error",
            f"{data / _RECORD} is damaged. It says where the workspaces are. Restore it from a backup, or delete it "
            "to have new ones made from the tickets' snapshots.",
        ) from None


def _take_if_free(lock: IO[str]) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _is_still_in_use(old: Path, data: Path) -> bool:
    """A repository can be made around a project while a bide has it open. Its data then stays until that is closed."""
    if (data / _RECORD).exists() or not (old / _RECORD).exists():
        return False
    with (old / "in-use.lock").open("a") as lock:
        return not _take_if_free(lock)


def _refuse_if_a_scheduler_runs(data: Path) -> None:
    if pids := " ".join(presence.running(data).values()):
        message = f"{data} has to be moved, but a scheduler is using it. Shut that down first (kill {pids})."
        raise BideError("store_error", message)


# The data folder


def _check_folder_in_the_checkout(data: Path) -> None:
    if (data / "README").exists():
        raise BideError(
            "store_error",
            f"This project's tickets were kept in its git folder, which is not here. Put that back, or delete {data} "
            "to start afresh.",
        )
    if not (data / ".gitignore").exists():
        replace_text(data / ".gitignore", "*\n")


def _bring_data(old: Path, data: Path) -> None:
    """Copy the data into the git folder. The old database stays the real one until it is turned into a signpost."""
    try:
        if (data / _RECORD).exists():
            _refuse_a_second_database(old / FILE, data)
            return
        _refuse_if_a_scheduler_runs(old)
        for entry in old.iterdir():
            is_work = entry.name in (*_MOVED, *_MADE_AGAIN) or entry.name.startswith(f"{FILE}-")
            if not is_work and entry.name not in (*_LEFT_BEHIND, _RECORD) and entry.suffix != ".lock":
                remove_folder(data / entry.name)
                copy_whole(entry, data / entry.name)
        _bring_database(old / FILE, data / FILE)
    except sqlite3.Error as error:
        advice = "Close every bide that has the project open" if "locked" in str(error) else "Correct that"
        raise BideError("store_error", f"{old / FILE} cannot be moved: {error}. {advice}, then try again.") from None
    if (old / _RECORD).exists():
        replace_text(data / _RECORD, (old / _RECORD).read_text())


def _bring_database(old: Path, new: Path) -> None:
    with closing(sqlite3.connect(old, isolation_level=None, timeout=2)) as source:
        # This fails while any other process has it open, and keeps them all out afterwards.
        source.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
        if _has_tables(source):
            with closing(sqlite3.connect(new)) as target:
                source.backup(target)
        _make_a_signpost(source)


def _has_tables(database: sqlite3.Connection) -> bool:
    return bool(database.execute("SELECT 1 FROM sqlite_master WHERE name = 'tickets'").fetchall())


def _make_a_signpost(database: sqlite3.Connection) -> None:
    with closing(sqlite3.connect(":memory:")) as signpost:
        signpost.executescript(_SIGNPOST)
        signpost.backup(database)


def _refuse_a_second_database(old: Path, data: Path) -> None:
    """An older bide starts the project afresh if the signpost has been deleted, as `git clean` does."""
    if not old.exists():
        return
    with closing(sqlite3.connect(old, isolation_level=None)) as database:
        if not _has_tables(database):
            return
        if database.execute("SELECT 1 FROM tickets LIMIT 1").fetchall():
            raise BideError(
                "store_error",
                f"This project's tickets are in {data}, but an older bide has since made others in {old.parent}. "
                "Move away the folder whose tickets you do not want, then try again.",
            )
        _make_a_signpost(database)


def _clear_out(old: Path) -> None:
    """Remove what has been copied out of the checkout's folder. A workspace that is still there is left alone."""
    if not (old / FILE).exists():
        return
    for entry in old.iterdir():
        if entry.name not in (*_LEFT_BEHIND, *_MOVED) and not entry.name.startswith(f"{FILE}-"):
            remove_folder(entry)
    if not (old / "README").exists():
        replace_text(old / ".gitignore", "*\n")
        replace_text(old / "README", _README)


# The work folder


def _bring_work(former: Path, folders: Folders, is_a_copy: bool) -> None:
    if not former.is_dir():
        return
    folders.make_work_folder()
    if is_a_copy:
        _copy_directories(former / "workspaces", folders.work / "workspaces")
        return
    for name in _MOVED:
        (folders.work / name).mkdir(exist_ok=True)
        for entry in sorted((former / name).glob("*")):
            _move(entry, folders.work / name / entry.name)
        remove_folder(former / name)
    for workspace in (folders.work / "workspaces").iterdir():
        point_record_at(workspace, former / "workspaces" / workspace.name)
    for name in _MADE_AGAIN:
        remove_folder(former / name)
    if owner_of(former):
        remove_folder(former)


def _copy_directories(source: Path, target: Path) -> None:
    """A worktree is not copied. It is made again from the copy's own snapshot, since the original may have gone on."""
    target.mkdir(exist_ok=True)
    for folder in source.glob("*/"):
        if folder.name.isdigit() and not (folder / ".git").is_file() and not (target / folder.name).exists():
            copy_whole(folder, target / folder.name)


def _move(source: Path, target: Path) -> None:
    """If the target is there already, an earlier move to another disk was killed before it removed the source."""
    if os.path.lexists(target):
        return
    try:
        source.rename(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        copy_whole(source, target)
        os.sync()
