"""Gives a workspace its own view of a template's layers: an overlay where that works, and otherwise a copy.

An overlaid folder is empty for every program outside the sandbox, until `make_real` turns it into a copy.
"""

import os
import stat
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

import anyio

from orchestrator.files import copy_whole, remove_folder, replace_text
from orchestrator.sandbox.backends.overlays import Mounted, Overlay, overlays_work
from orchestrator.sandbox.confinement import SandboxError, System
from orchestrator.sandbox.untrusted import UntrustedFolder
from orchestrator.workspace.location import Location
from orchestrator.workspace.templates import RESERVED, Layer, Template, template_in_use
from schemas.errors import BideError

_FOLDERS_OF_PROGRAMS = ("bin", ".bin")
_FILES_THAT_NAME_PATHS = ("pyvenv.cfg", "*.pth", "__editable__*.py", "*.egg-link")


async def reserve(template: Template, location: Location) -> None:
    """Record that the workspace is about to start from the template, in place of any other."""
    await anyio.to_thread.run_sync(remove_folder, location.layers_folder)
    _record(template, [], location)
    (location.layers_folder / RESERVED).touch()


async def start_from(template: Template, location: Location, system: System, with_dependencies: bool) -> None:
    """Call it only while nothing runs in the sandbox. What the workspace has already is left as it is."""
    can_overlay = await overlays_work(location.folders.work, system)
    # Installed dependencies name the template's path, which only a sandbox that can mount leads to the ticket's.
    wanted = [it for it in template.layers if it.inside == "home" or (with_dependencies and system.can_mount)]
    layers = [
        layer.model_copy(update={"is_overlaid": layer.is_overlaid and can_overlay})
        for layer in wanted
        if _make_way(layer, location)
    ]
    _record(template, layers, location)
    for layer in layers:
        if layer.is_overlaid:
            layer.place_in(location).mkdir()
        else:
            await anyio.to_thread.run_sync(copy_whole, _shared(template, layer, location), layer.place_in(location))
    (location.layers_folder / RESERVED).unlink()


async def do_without_dependencies(location: Location) -> None:
    """Take away the layers in the workspace, so that `prepare` installs them afresh from the cache."""
    template = template_in_use(location)
    assert template is not None
    _record(template, [layer for layer in template.layers if layer.inside == "home"], location)
    for layer in template.layers:
        if layer.inside == "workspace" and _is_through_no_link(layer.place_in(location).parent):
            for folder in (layer.place_in(location), location.layers_folder / str(layer.number)):
                await anyio.to_thread.run_sync(remove_folder, folder)


def _record(template: Template, layers: list[Layer], location: Location) -> None:
    location.layers_folder.mkdir(parents=True, exist_ok=True)
    own = template.model_copy(update={"layers": tuple(layers)})
    replace_text(location.layers_folder / "template.json", own.model_dump_json())


def _shared(template: Template, layer: Layer, location: Location) -> Path:
    return location.folders.work / template.folder / str(layer.number)


def _is_through_no_link(path: Path) -> bool:
    """A confined process could have left a link that leads to the user's own files."""
    return path.is_dir() and path.resolve() == path


def _make_way(layer: Layer, location: Location) -> bool:
    """Say whether the layer's place is free. An empty folder there is left from an earlier overlay, and is removed."""
    place = layer.place_in(location)
    if layer.inside == "home":
        UntrustedFolder(location.home_folder).make_folder(os.path.dirname(layer.path) or ".")
    if _is_through_no_link(place) and not any(place.iterdir()):
        place.rmdir()
    return _is_through_no_link(place.parent) and not os.path.lexists(place)


def _overlaid(template: Template, location: Location) -> Iterator[tuple[Layer, Overlay]]:
    """Yield the layers that are to be mounted. One in whose place a person has put real files is not."""
    for layer in template.layers:
        if layer.is_overlaid and _make_way(layer, location):
            place = layer.place_in(location)
            place.mkdir()
            yield layer, Overlay(_shared(template, layer, location), location.layers_folder / str(layer.number), place)


async def mount(template: Template, location: Location) -> Mounted | None:
    """Call it only while nothing runs in the sandbox."""
    overlays = [overlay for _, overlay in _overlaid(template, location)]
    return await Mounted.of(location.folders.work, overlays) if overlays else None


def is_in_an_overlay(path: Path, location: Location) -> bool:
    """Say whether the sandbox has a file at that path which cannot be seen from outside."""
    template, path = template_in_use(location), Path(os.path.normpath(path))
    for layer in template.layers if template else ():
        if template and layer.is_overlaid and path.is_relative_to(place := layer.place_in(location)):
            folders = location.layers_folder / f"{layer.number}/upper", _shared(template, layer, location)
            found = [it for folder in folders if os.path.lexists(it := folder / path.relative_to(place))]
            # An overlay records a deletion as a device.
            return bool(found) and not stat.S_ISCHR(found[0].lstat().st_mode)
    return False


async def make_real(location: Location) -> None:
    """Give the workspace dependencies that work outside the sandbox too, as a person's editor needs them to."""
    template = template_in_use(location)
    if template is None or not any(layer.inside == "workspace" for layer in template.layers):
        return
    renamed = {template.built_in: str(location.root), template.home: str(location.home_folder)}
    overlays, needed = dict(_overlaid(template, location)), set[Path]()
    # Those in the workspace come first. A cache is copied only if they lead into it, as to a Python that uv fetched.
    for layer in template.layers:
        place = layer.place_in(location)
        if layer.inside == "workspace" or any(path.is_relative_to(place) for path in needed):
            if layer in overlays:
                await _copy_out(overlays[layer], location)
            if layer.inside == "workspace" and _is_through_no_link(place):
                needed |= await anyio.to_thread.run_sync(_rename_paths, place, renamed)
    _record(template, [layer for layer in template.layers if layer.inside == "home"], location)


async def _copy_out(overlay: Overlay, location: Location) -> None:
    draft = overlay.own / "copy"
    await anyio.to_thread.run_sync(remove_folder, draft)
    try:
        mounted = await Mounted.of(location.folders.work, [overlay])
    except SandboxError as error:
        raise BideError("workspace_error", f"{error}\nDelete {location.layers_folder} to do without them.") from None
    try:
        command = [*mounted.enter, "cp", "-R", "-P", "--preserve=mode,timestamps", str(overlay.shown_at), str(draft)]
        ran = await anyio.run_process(command, check=False)
    finally:
        mounted.close()
    if ran.returncode:
        await anyio.to_thread.run_sync(remove_folder, draft)
        said = ran.stderr.decode(errors="replace").partition("\n")[0]
        raise BideError("workspace_error", f"Its dependencies could not be copied: {said}. Correct that.")
    draft.rename(overlay.shown_at)
    await anyio.to_thread.run_sync(remove_folder, overlay.own)


def _rename_paths(folder: Path, renamed: Mapping[str, str]) -> set[Path]:
    """Put the ticket's own paths in its scripts, links and editable installs. Return where the changed links lead."""

    def with_new_paths(content: bytes) -> bytes:
        for old, new in renamed.items():
            content = content.replace(os.fsencode(old), os.fsencode(new))
        return content

    led_to = set()
    for parent, folder_names, file_names in os.walk(folder):
        has_programs = os.path.basename(parent) in _FOLDERS_OF_PROGRAMS
        for name in (*folder_names, *file_names):
            path = Path(parent, name)
            if path.is_symlink():
                target = os.fsdecode(with_new_paths(os.fsencode(os.readlink(path))))
                if target != os.readlink(path):
                    path.unlink()
                    path.symlink_to(target)
                    led_to.add(Path(target))
            elif (has_programs or any(fnmatchcase(name, it) for it in _FILES_THAT_NAME_PATHS)) and path.is_file():
                content = path.read_bytes()
                # A path of another length would break a binary file.
                if b"\0" not in content and (changed := with_new_paths(content)) != content:
                    mode = path.stat().st_mode
                    path.unlink()
                    path.write_bytes(changed)
                    path.chmod(mode)
    return led_to
