"""The real programs, in the sandbox, with a screenshot and a log."""

import json
import struct
import zlib

from support.agents import EVERY_AGENT, for_each, require_a_sandbox
from support.model import Error, call, shell
from support.repository import commit


def png():
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    pixels = zlib.compress((b"\0" + b"\xff\0\0" * 32) * 32)
    header = struct.pack(">IIBBBBB", 32, 32, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


def attach(tmp_path):
    (tmp_path / "shot.png").write_bytes(png())
    (tmp_path / "crash.log").write_text("the disk was full\n")
    return ["--attach", tmp_path / "shot.png", "--attach", tmp_path / "crash.log"]


@for_each(EVERY_AGENT, usually=["claude", "llm"])
def test_an_image_arrives_as_one_and_a_log_is_read_with_no_question(project, model, use, tmp_path, agent):
    require_a_sandbox()
    commit(project, {"README": ""})
    log = project.work / "attachments/1/crash.log"
    model.script += [shell(f"cat {log}; echo changed > {log}"), call("report", summary="Seen.")]
    use(agent, "sandbox = true", submit=attach(tmp_path))
    ticket = project.settle()
    assert ticket["attentions"][0]["id"] == "1.1" and ticket["summary"] == "Seen.", ticket
    assert "the disk was full" in model.heard() and log.read_text() == "the disk was full\n"
    assert "image/png" in json.dumps(model.requests[-1]) and "iVBORw0KGgo" in json.dumps(model.requests[-1])


def test_a_model_that_refuses_images_goes_on_with_their_paths(project, model, use, tmp_path):
    commit(project, {"README": ""})
    log = project.work / "attachments/1/crash.log"
    model.script += [Error(400, "image input is not supported"), call("read", path=str(log)), "Seen."]
    use("llm", submit=attach(tmp_path))
    assert project.settle()["summary"] == "Seen."
    assert "the disk was full" in model.heard() and "iVBORw0KGgo" not in json.dumps(model.requests[-1])
