"""A shell line, taken apart into the commands that it runs and the files that it redirects."""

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
_DEEPEST = 200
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
"""Every folder that the shell may be in at some point: a `cd` can fail, or end with its subshell."""


@dataclass
class Command:
    text: str
    """As written, variables in front included and redirects left out."""
    words: list[str]
    """From the program on, with quoting removed."""
    expands: bool
    """Some of its words are known only when it runs."""
    folders: Folders
    fed: list[str] = field(default_factory=list)
    """Its here-documents."""


@dataclass(frozen=True)
class Redirect:
    path: Path | None
    """None where the name is known only when it runs."""
    writes: bool


@dataclass
class Line:
    commands: list[Command] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)
    unparsed: str | None = None
    """Why some of it could not be read. The rest still counts: a shell runs the lines before a bad one."""


def parse_line(text: str, places: Places, folders: Folders) -> Line:
    if len(text) > LONGEST:
        return Line(unparsed=f"it is longer than {LONGEST:,} characters")
    root = _parser().parse(text.encode(errors="replace")).root_node
    reader = _Reader(places, folders)
    reader.read(root, folders, 0)
    if root.has_error or re.search(r"[\0\ud800-\udfff]", text):
        reader.line.unparsed = "it is not shell syntax that bide knows"
    return reader.line


@cache
def _parser() -> "Parser":
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))


class _Reader:
    def __init__(self, places: Places, folders: Folders) -> None:
        self.line = Line()
        self._places = places
        self._visited = folders
        self._last = Command("", [], False, folders)

    def read(self, node: "Node", folders: Folders, depth: int) -> Folders:
        """Returns where the shell may be if `node` succeeds."""
        if depth > _DEEPEST:
            self.line.unparsed = "it is nested too deeply"
            return folders
        depth += 1
        if node.type == "list" and node.children[1].type == "&&":
            for child in node.named_children:
                folders = self.read(child, folders, depth)
            return folders
        if node.type == "command":
            return self._command(node, folders, depth)
        if node.type == "redirected_statement":
            return self._redirected(node, folders, depth)
        if node.type.endswith("_redirect"):
            self._redirect(node, Command("", [], False, self._visited), depth)
            return self._visited
        if node.type in _STATEMENTS or _text(node).startswith("(("):
            self.line.commands.append(Command(_text(node), [], True, folders))
        elif (variable := node.child_by_field_name("variable")) and len(name := _text(variable)) > 1 and name.isupper():
            self.line.unparsed = f"its loop sets {name}, which may change what the commands in it do"
        self._read_inside(node, depth)
        return self._visited

    def _read_inside(self, node: "Node", depth: int) -> None:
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

    def _command(self, node: "Node", folders: Folders, depth: int) -> Folders:
        written = [child for child in node.named_children if not child.type.endswith("_redirect")]
        words = [child for child in written if child.type != "variable_assignment"]
        command = Command(" ".join(map(_text, written)), _unquote(words), any(map(_expands, words)), folders)
        for child in written:
            self._read_inside(child, depth)
        for child in node.children_by_field_name("redirect"):
            self._redirect(child, command, depth)
        self._last = command
        if len(self._visited) > _MOST_FOLDERS:
            self.line.unparsed = "it changes folder too often"
        elif command.words[:1] == ["cd"] and len(words) == 2 and not command.expands:
            target = command.words[1]
            # The shell takes `..` off the path as typed, the kernel off where its links lead.
            moved = frozenset(self._places.resolve(target, folder) for folder in folders)
            self._visited |= moved
            plain = written == words and not re.search(r"^-|[*?\[]|[^./].*\.\.", target)
            if not plain or any(self._places.relative(folder) is None for folder in moved):
                self.line.commands.append(command)
            return moved
        if command.words[:1] in (["cd"], ["pushd"], ["popd"]):
            folders = frozenset({Path("/")})
            self._visited |= folders
        self.line.commands.append(command)
        return folders

    def _redirected(self, node: "Node", folders: Folders, depth: int) -> Folders:
        body = node.child_by_field_name("body")
        owner = Command("", [], False, folders)
        if body is not None:
            folders = self.read(body, folders, depth)
            # The parser hangs `a && b > file` on the whole list; the shell gives it to `b`.
            if body.type in ("command", "list", "pipeline", "negated_command"):
                owner = self._last
        for child in node.named_children:
            if child != body:
                self._redirect(child, owner, depth)
        return folders

    def _redirect(self, node: "Node", owner: Command, depth: int) -> None:
        # Words after a redirect are arguments of the command, though the parser keeps them here.
        targets = node.children_by_field_name("destination")
        trailing = [*targets[1:], *node.children_by_field_name("argument")]
        if trailing:
            owner.text = " ".join([owner.text, *map(_text, trailing)])
            owner.words += _unquote(trailing)
            owner.expands |= any(map(_expands, trailing))
        quoted = False
        for child in node.named_children:
            if child.type == "heredoc_start":
                quoted = re.search(r"['\"\\]", _text(child)) is not None
            elif child.type == "heredoc_body":
                owner.fed.append(_text(child))
                if not quoted and "`" in _text(child):
                    self.line.unparsed = "its here-document has a substitution in backticks"
                if not quoted:
                    self._read_inside(child, depth)
            elif child.type.endswith("_redirect"):
                self._redirect(child, owner, depth)
            else:
                self.read(child, self._visited, depth)
        if node.type == "herestring_redirect":
            owner.fed += _unquote(node.named_children[-1:])
        if targets:
            self._file(next(child.type for child in node.children if not child.is_named), targets[0], owner)

    def _file(self, operator: str, target: "Node", owner: Command) -> None:
        (name,) = _unquote([target])
        if name in _DEVICES or target.type == "process_substitution":
            return
        if operator.endswith("&") and re.fullmatch(r"\d+-?|-", name):
            return
        unknown = _expands(target) or re.search(r"[*?\[]", name)
        paths = [None] if unknown else sorted({self._places.resolve(name, folder) for folder in owner.folders})
        self.line.redirects += [Redirect(path, ">" in operator) for path in paths]


def _text(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def _expands(node: "Node") -> bool:
    pending = [node]
    while pending:
        node = pending.pop()
        if node.type in _EXPANSIONS or (node.type == "concatenation" and re.search(r"\{.*,.*\}", _text(node))):
            return True
        pending += node.named_children
    return False


def _unquote(nodes: list["Node"]) -> list[str]:
    words: list[str] = []
    for before, node in zip([None, *nodes], nodes, strict=False):
        text = re.sub(r"\$'((?:[^'\\]|\\.)*)'", _ansi_c, _text(node).replace("\\\n", ""))
        try:
            word = " ".join(shlex.split(text))
        except ValueError:
            word = text
        if before and node.parent and _between(before, node) == b"\\\n":
            words[-1] += word
        else:
            words.append(word)
    return words


def _between(left: "Node", right: "Node") -> bytes:
    parent = right.parent
    assert parent is not None
    return (parent.text or b"")[left.end_byte - parent.start_byte : right.start_byte - parent.start_byte]


def _ansi_c(match: re.Match[str]) -> str:
    return shlex.quote(codecs.decode(match[1].encode("latin-1", "backslashreplace"), "unicode_escape", "replace"))
