"""Parses a shell line into the commands that it runs and the files that it redirects."""

import codecs
import re
import shlex
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from evaluator.places import Places

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

LONGEST = 100_000
"""The most characters that a line may have and still be parsed."""
_MOST_TREE_DEPTH = 200
_MOST_FOLDERS = 32
_STATEMENTS = {"declaration_command", "unset_command", "test_command", "variable_assignment"}
_EXPANSIONS = {
    "expansion",
    "simple_expansion",
    "command_substitution",
    "arithmetic_expansion",
    "brace_expression",
}
_DEVICES = {"/dev/null", "/dev/stdout", "/dev/stderr"}

Folders = frozenset[Path]
"""Every folder that the shell may be in. There can be several, because a `cd` can fail or end with its subshell."""


@dataclass
class Command:
    """One simple command of a shell line."""

    text: str
    """The command as it is written, with any variables in front of it and without its redirects."""
    words: list[str]
    """The program and its arguments, with quoting removed."""
    expands: bool
    """Whether some of its words are known only when it runs."""
    folders: Folders
    here_documents: list[str] = field(default_factory=list)
    """The text of its here-documents and here-strings."""


@dataclass(frozen=True)
class Redirect:
    path: Path | None
    """The resolved path, or None if the name is known only when the command runs."""
    writes: bool


@dataclass
class Line:
    commands: list[Command] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)
    unparsed: str | None = None
    """Why some of the line could not be read. The rest still counts, as a shell runs the lines before a bad one."""


def parse_line(text: str, places: Places, folders: Folders) -> Line:
    """Return the commands and redirects of a shell line that starts in one of `folders`."""
    if len(text) > LONGEST:
        return Line(unparsed=f"it is longer than {LONGEST:,} characters")
    root = _parser().parse(text.encode(errors="replace")).root_node
    reader = _Reader(places, folders)
    reader.read(root, folders, depth=0)
    if root.has_error or re.search(r"[\0\ud800-\udfff]", text):
        reader.line.unparsed = "it is not shell syntax that bide knows"
    return reader.line


@cache
def _parser() -> "Parser":
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))


class _Reader:
    """Walks the syntax tree of a shell line, and collects its commands and redirects in `line`.

    `_visited` has every folder that the shell may have entered so far. Only after `&&` is it certain that a `cd`
    succeeded, so any other command is taken to run in any of them.
    """

    def __init__(self, places: Places, folders: Folders) -> None:
        self.line = Line()
        self._places = places
        self._visited = folders
        self._last_command = _empty_command(folders)

    def read(self, node: "Node", folders: Folders, depth: int) -> Folders:
        """Read a node that starts in one of `folders`, and return where the shell may be if it succeeds."""
        if depth > _MOST_TREE_DEPTH:
            self.line.unparsed = "it is nested too deeply"
            return folders
        depth += 1
        if node.type == "list" and node.children[1].type == "&&":
            for child in node.named_children:
                folders = self.read(child, folders, depth)
            return folders
        if node.type == "command":
            return self._read_command(node, folders, depth)
        if node.type == "redirected_statement":
            return self._read_redirected_statement(node, folders, depth)
        if node.type.endswith("_redirect"):
            self._read_redirect(node, _empty_command(self._visited), depth)
            return self._visited
        if node.type in _STATEMENTS or _text(node).startswith("(("):
            self.line.commands.append(Command(_text(node), words=[], expands=True, folders=folders))
        elif variable := node.child_by_field_name("variable"):
            name = _text(variable)
            if len(name) > 1 and name.isupper():
                self.line.unparsed = f"its loop sets {name}, which may change what the commands in it do"
        self._read_inside(node, depth)
        return self._visited

    def _read_inside(self, node: "Node", depth: int) -> None:
        """Read the commands that are nested in a node, and note any text that the parser may have misread."""
        if node.type in ("raw_string", "ansi_c_string", "comment"):
            return
        if node.type == "word" and _text(node).startswith("\n"):
            # The parser joins a line that starts with a backslash to the line before it.
            self.line.unparsed = "one of its lines starts with a backslash"
        if not node.children and re.search(r"`|\$\(", re.sub(r"(?s)\\.", "", _text(node))):
            self.line.unparsed = "it has a substitution where the parser does not look for one"
        for child in node.named_children:
            if child.type == "variable_assignment" and node.type in _STATEMENTS:
                self._read_inside(child, depth)
            else:
                self.read(child, self._visited, depth)

    def _read_command(self, node: "Node", folders: Folders, depth: int) -> Folders:
        """Record a command, and return where the shell may be after it. A plain `cd` in the workspace is left out."""
        written = [child for child in node.named_children if not child.type.endswith("_redirect")]
        words = [child for child in written if child.type != "variable_assignment"]
        command = Command(" ".join(map(_text, written)), _unquote(words), any(map(_expands, words)), folders)
        for child in written:
            self._read_inside(child, depth)
        for child in node.children_by_field_name("redirect"):
            self._read_redirect(child, command, depth)
        self._last_command = command
        if len(self._visited) > _MOST_FOLDERS:
            self.line.unparsed = "it changes folder too often"
        elif command.words[:1] == ["cd"] and len(words) == 2 and not command.expands:
            target = command.words[1]
            moved = frozenset(self._places.resolve(target, folder) for folder in folders)
            self._visited |= moved
            # A `..` after a name is not plain: the shell applies it to the path as typed, while the kernel
            # applies it to where the links lead.
            plain = written == words and not re.search(r"^-|[*?\[]|[^./].*\.\.", target)
            if not plain or any(self._places.relative(folder) is None for folder in moved):
                self.line.commands.append(command)
            return moved
        if command.words[:1] in (["cd"], ["pushd"], ["popd"]):
            # The new folder is unknown, so the root stands in for it as a place outside the workspace.
            folders = frozenset({Path("/")})
            self._visited |= folders
        self.line.commands.append(command)
        return folders

    def _read_redirected_statement(self, node: "Node", folders: Folders, depth: int) -> Folders:
        body = node.child_by_field_name("body")
        owner = _empty_command(folders)
        if body is not None:
            folders = self.read(body, folders, depth)
            # In `a && b > file`, the parser attaches the redirect to the whole list, but the shell gives it to `b`.
            if body.type in ("command", "list", "pipeline", "negated_command"):
                owner = self._last_command
        for child in node.named_children:
            if child != body:
                self._read_redirect(child, owner, depth)
        return folders

    def _read_redirect(self, node: "Node", owner: Command, depth: int) -> None:
        # Words after a redirect are arguments of the command, though the parser keeps them here.
        targets = node.children_by_field_name("destination")
        trailing = [*targets[1:], *node.children_by_field_name("argument")]
        if trailing:
            owner.text = " ".join([owner.text, *map(_text, trailing)])
            owner.words += _unquote(trailing)
            if any(map(_expands, trailing)):
                owner.expands = True
        quoted = False
        for child in node.named_children:
            if child.type == "heredoc_start":
                quoted = re.search(r"['\"\\]", _text(child)) is not None
            elif child.type == "heredoc_body":
                owner.here_documents.append(_text(child))
                if not quoted and "`" in _text(child):
                    self.line.unparsed = "its here-document has a substitution in backticks"
                if not quoted:
                    self._read_inside(child, depth)
            elif child.type.endswith("_redirect"):
                self._read_redirect(child, owner, depth)
            else:
                self.read(child, self._visited, depth)
        if node.type == "herestring_redirect":
            owner.here_documents += _unquote(node.named_children[-1:])
        if targets:
            operator = next(child.type for child in node.children if not child.is_named)
            self._add_redirected_file(operator, targets[0], owner)

    def _add_redirected_file(self, operator: str, target: "Node", owner: Command) -> None:
        """Record the file that a redirect names. Devices, pipes and file descriptors, as in `2>&1`, are left out."""
        (name,) = _unquote([target])
        if name in _DEVICES or target.type == "process_substitution":
            return
        if operator.endswith("&") and re.fullmatch(r"\d+-?|-", name):
            return
        unknown = _expands(target) or re.search(r"[*?\[]", name)
        paths = [None] if unknown else sorted({self._places.resolve(name, folder) for folder in owner.folders})
        self.line.redirects += [Redirect(path, ">" in operator) for path in paths]


def _empty_command(folders: Folders) -> Command:
    """Return a stand-in for the owner of a redirect that belongs to no single command."""
    return Command("", words=[], expands=False, folders=folders)


def _text(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def _expands(node: "Node") -> bool:
    """Say whether the node contains something that the shell expands, such as a variable or a substitution."""
    pending = [node]
    while pending:
        node = pending.pop()
        if node.type in _EXPANSIONS or (node.type == "concatenation" and re.search(r"\{.*,.*\}", _text(node))):
            return True
        pending += node.named_children
    return False


def _unquote(nodes: list["Node"]) -> list[str]:
    """Return the words without their quoting. A word that a backslash splits over two lines is joined again."""
    words: list[str] = []
    for before, node in zip([None, *nodes], nodes, strict=False):
        text = re.sub(r"\$'((?:[^'\\]|\\.)*)'", _requote_ansi_c, _text(node).replace("\\\n", ""))
        try:
            word = " ".join(shlex.split(text))
        except ValueError:
            word = text
        if before and node.parent and _text_between(before, node) == b"\\\n":
            words[-1] += word
        else:
            words.append(word)
    return words


def _text_between(left: "Node", right: "Node") -> bytes:
    parent = right.parent
    assert parent is not None
    return (parent.text or b"")[left.end_byte - parent.start_byte : right.start_byte - parent.start_byte]


def _requote_ansi_c(match: re.Match[str]) -> str:
    """Rewrite a `$'...'` string in ordinary quotes, which `shlex` can read."""
    return shlex.quote(codecs.decode(match[1].encode("latin-1", "backslashreplace"), "unicode_escape", "replace"))
